"""Time to first token at turns 5, 50 and 500 of a chain, beside the same prompt sent straight to the upstream.

python -m benchmarks.responses.chain
"""

import statistics
import time

import httpx

from tests.support.deployment import scripted_deployment
from tests.support.upstream import script

TURNS, SAMPLES = (5, 50, 500), 15
PADDING = "x" * 200


def first_token(client: httpx.Client, path: str, body: dict[str, object], marker: str) -> float:
    began, elapsed = time.perf_counter(), None
    with client.stream("POST", path, json=body | {"stream": True}) as response:
        for line in response.raise_for_status().iter_lines():
            if elapsed is None and marker in line:
                elapsed = time.perf_counter() - began
    assert elapsed is not None
    return elapsed * 1000


def main() -> None:
    with scripted_deployment() as stack, httpx.Client(base_url=stack.upstream.url, trust_env=False) as direct:
        ours, parent = stack.start().api.http, None
        for turn in range(1, max(TURNS) + 1):
            body = {"input": script(words=40, note=PADDING), "previous_response_id": parent}
            if turn in TURNS:  # Each sample is a branch from the same parent.
                chained = [first_token(ours, "/v1/responses", body, "output_text.delta") for _ in range(SAMPLES)]
                prompt = stack.upstream.requests[-1]
                resent = [first_token(direct, "/chat/completions", prompt, "w0") for _ in range(SAMPLES)]
                median, peer = statistics.median(chained), statistics.median(resent)
                print(f"turn {turn:3}: {median:5.1f} ms, at most {max(chained):5.1f};", end=" ")
                print(f"direct {peer:4.1f} ms, a ratio of {median / peer:.1f}")
            parent = ours.post("/v1/responses", json=body).raise_for_status().json()["id"]


if __name__ == "__main__":
    main()
