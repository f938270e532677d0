import json
from contextlib import contextmanager

from websockets.sync.client import connect

from tests.support.api import frames

WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}}


def call(name, arguments, index=0):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"tool_calls": [{"index": index, "id": f"call_{index}", "function": {"name": name, "arguments": text}}]}


def more(arguments, index):
    return {"tool_calls": [{"index": index, "function": {"arguments": arguments}}]}


def turns(upstream, prompt):
    """What the model was last shown with this script, as (role, content) pairs."""
    return [(message["role"], message["content"]) for message in upstream.asked(prompt)[-1]["messages"]]


def events_of(response):
    *events, done = frames(response.raise_for_status())
    assert done.data == "[DONE]"
    assert all(frame.event == frame.data["type"] and frame.id is None for frame in events)
    return [frame.data for frame in events]


def streamed(api, **body):
    with api.http.stream("POST", "/v1/responses", json={"model": "plain", "stream": True, **body}) as response:
        return events_of(response)


def replayed(api, id, **params):
    with api.http.stream("GET", f"/v1/responses/{id}", params={"stream": True, **params}) as response:
        return events_of(response)


@contextmanager
def opened(api, key=None):
    url = f"{api.url.replace('http', 'ws')}/v1/responses"
    with connect(url, additional_headers={"authorization": f"Bearer {key or api.key}"}, proxy=None) as socket:
        yield socket
