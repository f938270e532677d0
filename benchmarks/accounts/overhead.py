"""What many sessions cost a gateway's start and its requests, how soon a revocation spreads, and what a quota costs.

python -m benchmarks.accounts.overhead [--sessions 5000] [--samples 200]
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from minutebook_events.account import SignOut, sign_ins
from minutebook_events.account.events import SignedIn
from minutebook_events.envelope import Actor
from minutebook_log import Log
from minutebook_log.account_directory import AccountDirectory
from minutebook_log.record.repository import Repository
from tests.support.api import Api
from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers
from tests.support.upstream import Upstream

ADA = {"email": "ada@example.org", "password": "correct horse battery"}
LIMITS = {"tokens": {"tokens_per_day": 10**9}, "all": {"requests_per_minute": 10**6, "concurrent_replies": 100}}


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


async def add_sessions(log: Log, account_id: str, count: int) -> None:
    """The worst case: all on one day, and each signed out long before it would expire."""
    subjects = Repository(log.record, "signins", sign_ins.decide, sign_ins.evolve)
    actor, now = Actor(kind="account", id=account_id), datetime.now(UTC)
    for session in (f"session_{index}" for index in range(count)):
        event = SignedIn(account_id=account_id, session_id=session, method="password")
        await subjects.execute(sign_ins.daily_subject_id(account_id, now), actor, event)
        await log.accounts.execute(account_id, actor, SignOut(session, now + timedelta(days=28)))


async def time_to_read_accounts(log: Log) -> float:
    began = time.perf_counter()
    await AccountDirectory.read(log)
    return (time.perf_counter() - began) * 1000


def report_sessions(stack: Deployment, label: str, samples: int) -> None:
    api = stack.api
    first, later = (milliseconds(lambda: api.post("/sessions", **ADA)) for _ in range(2))
    ada = Api(api.url, api.post("/sessions", **ADA)["token"])
    request = statistics.median(milliseconds(lambda: ada.http.get("/v1/models")) for _ in range(samples))
    print(f"{label}: accounts read in {stack.on_log(time_to_read_accounts):.0f} ms;", end=" ")
    print(f"first sign-in {first:.0f} ms, then {later:.0f} ms; a request {request:.2f} ms")


def revocation(here: Api, there: Api) -> float:
    key = here.post("/keys", name="leaver")
    user = Api(there.url, key["key"])
    user.http.get("/v1/models").raise_for_status()
    here.http.delete(f"/minutebook/keys/{key['id']}").raise_for_status()
    began = time.perf_counter()
    while user.http.get("/v1/models").is_success:
        pass
    return (time.perf_counter() - began) * 1000


def report_quotas(stack: Deployment, counting: Api, samples: int) -> None:
    users = {"none": stack.api.as_user("none"), **{name: counting.as_user(name) for name in LIMITS}}
    times: dict[str, list[float]] = {name: [] for name in users}
    for _ in range(samples):
        for name, user in users.items():
            times[name].append(milliseconds(lambda user=user: user.complete("Hi").raise_for_status()))
    print(
        "a short reply, by its quotas:", ", ".join(f"{name} {statistics.median(times[name]):.1f} ms" for name in times)
    )


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--sessions", type=int, default=5000)
    flags.add_argument("--samples", type=int, default=200)
    asked = flags.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Upstream() as upstream,
        fresh_servers() as servers,
        Deployment(servers, folder, {"m": {"upstream": upstream.url}}) as stack,
    ):
        second = stack.start().add("gateway", MINUTEBOOK_QUOTAS=json.dumps({"people": LIMITS})).api
        report_quotas(stack, second, asked.samples)
        print(f"a revoked key is refused elsewhere in {max(revocation(stack.api, second) for _ in range(20)):.0f} ms")
        account_id = stack.api.post("/users", name="Ada", **ADA)["id"]
        report_sessions(stack, "a new account", asked.samples)
        stack.on_log(lambda log: add_sessions(log, account_id, asked.sessions))
        report_sessions(stack, f"{asked.sessions} sessions", asked.samples)


if __name__ == "__main__":
    main()
