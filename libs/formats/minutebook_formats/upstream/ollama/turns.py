"""Messages in Ollama's shape: one text, with the images beside it."""

from minutebook_events.base import JsonObject
from minutebook_events.errors import Refusal
from minutebook_events.json_values import without_nulls
from minutebook_formats.conversation import chat_messages
from minutebook_formats.prompt.turns import decoded_arguments, with_alternating_roles
from minutebook_formats.upstream.base import Prompt
from minutebook_formats.upstream.target import Target


def ollama_turns(target: Target, prompt: Prompt) -> list[JsonObject]:
    turns: list[JsonObject] = [
        turn | {"role": "system"} if turn["role"] == "developer" else turn for turn in chat_messages(prompt.messages)
    ]
    turns = with_alternating_roles(turns) if target.strict_roles else turns
    names: dict[str, str] = {}
    written: list[JsonObject] = []
    for turn in turns:
        calls: list[JsonObject] = turn.get("tool_calls", [])
        names |= {call["id"]: call["function"]["name"] for call in calls}
        written.append(_turn(target, turn, names))
    if text := prompt.so_far.raw_text:
        begun = written.pop() if prompt.options.continue_last else {"role": "assistant", "content": ""}
        written.append(begun | {"content": begun["content"] + text})
    return written


def _turn(target: Target, turn: JsonObject, names: dict[str, str]) -> JsonObject:
    content = turn["content"]
    pieces = [{"text": content}] if isinstance(content, str) else content
    return without_nulls(
        role=turn["role"],
        content="\n".join(piece["text"] for piece in pieces if "text" in piece),
        images=[_image(target, piece) for piece in pieces if "text" not in piece] or None,
        thinking=turn.get("reasoning_content"),
        tool_calls=[_call(call) for call in turn.get("tool_calls", ())] or None,
        tool_call_id=turn.get("tool_call_id"),
        tool_name=names.get(turn.get("tool_call_id", "")),
    )


def _call(call: JsonObject) -> JsonObject:
    """The arguments must be an object, even where a model once wrote something else."""
    name, written = call["function"]["name"], call["function"]["arguments"]
    arguments = decoded_arguments(written)
    return {
        "id": call["id"],
        "function": {"name": name, "arguments": {"arguments": written} if arguments is None else arguments},
    }


def _image(target: Target, piece: JsonObject) -> str:
    """Ollama takes images for a model that cannot see, and leaves them out without a word."""
    if "image_url" not in piece:
        raise Refusal("invalid_request", "This model cannot read files other than text and images.", param="messages")
    if "images" not in target.reads:
        raise Refusal("invalid_request", "This model cannot see images.", param="messages")
    head, _, data = str(piece["image_url"]["url"]).partition(",")
    if not (head.startswith("data:") and head.endswith(";base64")):
        message = "This model's server cannot fetch an image from an address. Send it as a base64 data URL."
        raise Refusal("invalid_request", message, param="messages")
    return data
