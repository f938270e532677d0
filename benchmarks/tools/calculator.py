"""SmolLM2-1.7B answers sums through the calculator, in one request each: python -m benchmarks.tools.calculator"""

import argparse
import tempfile
import time

from tests.support.api import text_of
from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers

SUMS = {"What is 1234 * 5678?": 7006652, "What is 98765 + 43210?": 141975, "Calculate 8633 / 89.": 97}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sums", type=int, default=len(SUMS))
    sums = list(SUMS.items())[: parser.parse_args().sums]
    models = {"smol": {"checkpoint": "HuggingFaceTB/SmolLM2-1.7B-Instruct"}}
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_servers() as servers,
        Deployment(servers, folder, models) as stack,
    ):
        api = stack.start(tools=1).api
        right = sum(is_answered(api, question, value) for question, value in sums)
    print(f"{right} of {len(sums)} were worked out by the calculator, and answered rightly.")
    raise SystemExit(right != len(sums))


def is_answered(api, question: str, value: int) -> bool:
    began = time.monotonic()
    asked = {"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": 80}
    answer = api.http.post("/v1/chat/completions", json=asked | {"tool_ids": ["calculator"]}, timeout=None)
    reply = api.get(f"/chats/{answer.raise_for_status().headers['x-chat-id']}")["messages"][-1]
    calls = [f"{part['name']}({part['arguments']})" for part in reply["parts"] if part["type"] == "tool_call"]
    results = [text_of({"parts": part["content"]}) for part in reply["parts"] if part["type"] == "tool_result"]
    text = answer.json()["choices"][0]["message"]["content"]
    print(question, *calls, *results, text, f"{time.monotonic() - began:.1f} s", sep="\n  ", flush=True)
    return str(value) in results and str(value) in text.replace(",", "")


if __name__ == "__main__":
    main()
