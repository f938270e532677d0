import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from minutebook_log.nats.stream import Stream

PASSWORD = "correct horse battery"


@dataclass
class User:
    id: str
    email: str


def unique(name="user"):
    return f"{name}-{uuid.uuid4().hex[:8]}"


def new_user(api, **fields):
    made = api.post("/users", **{"name": unique(), "email": f"{unique()}@example.org", "password": PASSWORD} | fields)
    return User(made["id"], made["email"])


def sign_in(api, email, password=PASSWORD, *, address="127.0.0.1"):
    """As if through a proxy on this host."""
    headers = bearer("none") | {"x-forwarded-for": address}
    return api.http.post("/minutebook/sessions", json={"email": email, "password": password}, headers=headers)


def token_of(api, user, password=PASSWORD):
    return sign_in(api, user.email, password).raise_for_status().json()["token"]


def bearer(credential):
    return {"authorization": f"Bearer {credential}"}


def call(api, credential, method="GET", path="/minutebook/me", headers=None, **body):
    return api.http.request(method, path, headers=bearer(credential) | (headers or {}), json=body or None)


def status(api, credential, *where, **body):
    return call(api, credential, *where, **body).status_code


def at_once(work, *each):
    with ThreadPoolExecutor(len(each)) as threads:
        return list(threads.map(work, each))


def entries(deployment, prefix):
    """Of the subjects that begin so."""

    async def read(log):
        stream = Stream(log.bus, "record")
        subjects = sorted(name for name in await stream.subjects(">") if name.startswith(prefix))
        return [
            await log.record.entry(each) for name in subjects async for batch in stream.read(name) for each in batch
        ]

    return deployment.on_log(read)


def mint(api, key, user, **more):
    return call(api, key, "POST", "/minutebook/tokens", user=user, **more).raise_for_status().json()["token"]


def start_thread(api, token):
    message = {"content": [{"type": "input_text", "text": "Hi"}], "attachments": [], "inference_options": {}}
    return call(api, token, "POST", "/chatkit", type="threads.create", params={"input": message})
