"""What a model was given for one completion, worked out again from the log."""

from pydantic import Field

from minutebook_audit.replay.opening import readable
from minutebook_audit.replay.timeline import Past, Point
from minutebook_events.base import Value
from minutebook_events.chat.prompt import prompt
from minutebook_events.chat.reply import Completion
from minutebook_events.chat.state import Chat, Message
from minutebook_events.errors import Refusal, not_found
from minutebook_events.options import Options
from minutebook_events.outcome import Provenance
from minutebook_log import Log, counting


class Prompt(Value):
    completion_id: str
    reply_id: str
    model: str
    provenance: Provenance | None
    seed: int
    options: Options
    messages: tuple[Message, ...]
    text: str | None = Field(None, description="As the template wrote it, if a worker still has that very template.")


def _find_completion(chat: Chat, wanted: str | None) -> tuple[str, Completion]:
    """By its own id, or the last of a reply by that reply's. With neither, the last of the chat."""
    for message in reversed(chat.messages.values()):
        if reply := message.reply:
            ran = [each for each in reply.completions if not reply.given_calls(each.id)]
            last = ran[-1] if ran and wanted in (None, message.id) else None
            if completion := last or reply.completion(wanted or ""):
                return message.id, completion
    raise not_found("completion", wanted) if wanted else Refusal("not_found", "No model has run in this chat.")


async def prompt_of(past: Past, wanted: str | None, until: Point = None) -> Prompt:
    """From the chat as it stood at the request: later edits and retractions change nothing."""
    log, chat = past.log, await readable(past, until)
    reply_id, completion = _find_completion(chat, wanted)
    if past.redaction and (completion.purpose == "aside" or reply_id in past.redaction.retracted):
        raise Refusal("forbidden", "Only an auditor may see the prompt of a guardrail, a tool or a retracted reply.")
    then = await log.chats.as_of(chat.id, completion.revision) or chat
    lengths = filter(None, (worker.context_length for worker in log.roster.workers(completion.model)))
    requested = then.reply(reply_id).completion(completion.id) or completion
    messages, options = prompt(then, reply_id, requested, min(lengths, default=None))
    return Prompt(
        completion_id=completion.id,
        reply_id=reply_id,
        model=completion.model,
        provenance=completion.outcome.provenance if completion.outcome else None,
        seed=completion.seed,
        options=options,
        messages=tuple(message.model_copy(update={"reply": None}) for message in messages),
    )


async def with_text(log: Log, shown: Prompt) -> Prompt:
    template = shown.provenance and shown.provenance.template_sha256
    text = (
        await counting.prompt_text(log.bus, shown.model, shown.messages, shown.options, template) if template else None
    )
    return shown.model_copy(update={"text": text})
