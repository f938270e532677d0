"""SmolLM2-1.7B calls a tool and answers from its result, over HTTP: python -m benchmarks.formats.tool_round_trip"""

import json
import tempfile

from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "description": "Get the current weather in a city.", "parameters": CITY}


def main() -> None:
    models = {"smol": {"checkpoint": "HuggingFaceTB/SmolLM2-1.7B-Instruct"}}
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_servers() as servers,
        Deployment(servers, folder, models) as stack,
    ):
        client = stack.start().api.openai
        messages = [{"role": "user", "content": "What is the weather in Lisbon right now?"}]
        asked = {
            "model": "smol",
            "tools": [{"type": "function", "function": WEATHER}],
            "temperature": 0,
            "max_tokens": 80,
        }
        called = client.chat.completions.create(messages=messages, **asked).choices[0].message
        (call,) = called.tool_calls
        result = {"role": "tool", "tool_call_id": call.id, "content": json.dumps({"celsius": 17, "sky": "light rain"})}
        answer = client.chat.completions.create(messages=[*messages, called, result], **asked).choices[0].message
    print(
        messages[0]["content"],
        f"{call.function.name}({call.function.arguments})",
        result["content"],
        answer.content,
        sep="\n",
    )
    assert "17" in answer.content


if __name__ == "__main__":
    main()
