"""Holds conversations with a real llama-server and a real Ollama, through a stack that is given only their addresses.

pip install gguf
micromamba create -y -p /tmp/servers -c conda-forge "llama.cpp=*=cpu*" "ollama=*=cpu*"
python -m benchmarks.servers.conversations --llama-server /tmp/servers/bin/llama-server --ollama /tmp/servers/bin/ollama
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import openai
from tokenizers import Tokenizer

from benchmarks.servers import programs
from benchmarks.servers.model_file import CHECKPOINT, write_gguf
from tests.support.api import ended, said, take_until
from tests.support.deployment import Deployment
from tests.support.servers import fresh_servers

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Lima"]}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = {"type": "function", "function": {"name": "weather", "description": "A city's weather.", "parameters": CITY}}
SENTENCE = "The quick brown fox jumps over the lazy dog. "  # Ten tokens.
STORY = "Tell me a long story about a fox."


def ask(stack: Deployment, *messages: Any, **fields: Any) -> Any:
    turns = [{"role": "user", "content": each} if isinstance(each, str) else each for each in messages]
    request = {"model": "m", "messages": turns, "temperature": 0, "max_tokens": 40} | fields
    return stack.api.openai.with_options(timeout=3600).chat.completions.create(**request)


def streaming(stack: Deployment) -> str:
    rule = {"role": "developer", "content": "You answer questions about geography, in one sentence."}
    question = "What is the capital of France?"
    chunks = list(ask(stack, rule, question, stream=True, stream_options={"include_usage": True}, max_tokens=12))
    pieces = [chunk.choices[0].delta.content for chunk in chunks if chunk.choices and chunk.choices[0].delta.content]
    usage = chunks[-1].usage
    assert len(pieces) > 1 and usage.completion_tokens, pieces
    turns = f"system\n{rule['content']}", f"user\n{question}"
    whole = "".join(f"<|im_start|>{turn}<|im_end|>\n" for turn in turns) + "<|im_start|>assistant\n"
    length = len(Tokenizer.from_pretrained(CHECKPOINT).encode(whole))
    assert usage.prompt_tokens == length, f"The server read {usage.prompt_tokens} tokens of {length}."
    return f"{''.join(pieces)!r} in {len(pieces)} pieces"


def tool_round_trip(stack: Deployment) -> str:
    question, choice = "What is the weather in Paris?", {"type": "function", "function": {"name": "weather"}}
    rule = {"role": "system", "content": "You are a helpful AI assistant named SmolLM, trained by Hugging Face"}
    (first,) = ask(stack, rule, question, tools=[WEATHER], tool_choice=choice, max_tokens=60).choices
    assert first.finish_reason == "tool_calls", first
    (call,) = first.message.tool_calls
    assert call.function.name == "weather" and "city" in json.loads(call.function.arguments), call
    result = {"role": "tool", "tool_call_id": call.id, "content": "Sunny, 23 degrees."}
    unpenalised = {"repetition_penalty": 1}  # Ollama's usual penalty keeps so small a model from repeating the result.
    (second,) = ask(
        stack,
        rule,
        question,
        first.message,
        result,
        tools=[WEATHER],
        tool_choice="none",
        max_tokens=20,
        extra_body=unpenalised,
    ).choices
    assert "sunny" in second.message.content.lower(), second
    return f"weather({call.function.arguments}), then {second.message.content!r}"


def schema(stack: Deployment) -> str:
    format = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY, "strict": True}}
    answer = json.loads(ask(stack, "Name the capital of Peru.", response_format=format).choices[0].message.content)
    assert answer in ({"city": "Paris"}, {"city": "Lima"}), answer
    return str(answer)


def killed_worker(stack: Deployment) -> str:
    sent = stack.api.send(STORY, model="m", options={"temperature": 0, "max_tokens": 80})
    with stack.api.events(sent["chat_id"], sent["cursor"]) as stream:
        seen = take_until(stream, lambda frames: len(said(frames)) > 30)
        stack.holder(sent).crash()
        seen += take_until(stream, ended)
    stack.add("worker")
    claims = [index for index, frame in enumerate(seen) if frame.event == "CompletionClaimed"]
    assert len(claims) == 2, f"{len(claims)} workers held the reply."
    before, after = said(seen[: claims[1]]), said(seen[claims[1] :])
    assert after and not after.startswith(before), seen[-1]
    unbroken = ask(stack, STORY, max_tokens=60).choices[0].message.content
    likeness = "as" if (before + after).startswith(unbroken) else "not as"
    return f"...{before[-30:]!r} + {after[:30]!r}..., {likeness} in an unbroken reply"


def too_long(stack: Deployment) -> str:
    try:
        answer = ask(stack, SENTENCE * 900, max_tokens=1)
    except openai.BadRequestError as error:
        assert error.code == "context_length_exceeded", error
        return "9,000 tokens are refused"
    raise AssertionError(f"It was cut to {answer.usage.prompt_tokens} tokens.")


def long_prompt(stack: Deployment) -> str:
    half, reply = SENTENCE * 300, {"role": "assistant", "content": "Noted."}
    read = ask(stack, half, reply, half, max_tokens=4).usage.prompt_tokens
    assert 6000 <= read < 6100, f"The server read {read} tokens."
    return f"the server read {read:,} tokens"


CASES: dict[str, Callable[[Deployment], str]] = {
    case.__name__: case for case in (streaming, tool_round_trip, schema, killed_worker, too_long, long_prompt)
}


def passes(server: str, model: dict[str, Any], cases: list[str]) -> bool:
    failures = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        fresh_servers() as servers,
        Deployment(servers, folder, {"m": model}) as stack,
    ):
        stack.start(workers=2)
        for name in cases:
            began = time.monotonic()
            try:
                outcome = f"ok: {CASES[name](stack)}"
            except (AssertionError, ValueError, openai.APIError) as error:
                outcome, failures = f"FAILED: {error!r}", failures + 1
            print(f"{server:<13} {name:<16} {time.monotonic() - began:4.0f} s  {outcome}", flush=True)
    return not failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--llama-server", help="the program")
    parser.add_argument("--ollama", help="the program")
    parser.add_argument("--api", choices=("chat", "responses", "messages"), help="in place of the provider's own")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=[*CASES])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--layers", type=int, help="keep only so many of the model's 30: fast, but its answers are nonsense"
    )
    flags = parser.parse_args()
    wanted = {programs.llama_server: flags.llama_server, programs.ollama: flags.ollama}
    if not any(wanted.values()):
        parser.error("Give --llama-server, --ollama or both.")
    settings = {"upstream_model": programs.MODEL, "silence_timeout": 3600} | ({"api": flags.api} if flags.api else {})
    results = []
    with tempfile.TemporaryDirectory() as folder:
        write_gguf(weights := Path(folder, "model.gguf"), layers=flags.layers)
        for start, program in wanted.items():
            if program:
                with start(program, weights, flags.threads) as url:
                    results.append(passes(Path(program).name, {"upstream": f"{url}/v1"} | settings, flags.cases))
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
