"""`minutebook trace`."""

import sys
from base64 import b64encode
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from minutebook_audit.context import AuditContext
from minutebook_audit.trace import custody, tracer
from minutebook_audit.trace.receipt import Receipt
from minutebook_audit.trace.report import Delivery, Trace, TracedChat
from minutebook_audit.trace.request import TraceErasureRequest, TraceRequest
from minutebook_cli.commands.erase import note_second_person, require_yes
from minutebook_cli.commands.export import opened_output
from minutebook_cli.commands.flags import Config, Data, DryRun, Json, Reason, Yes
from minutebook_cli.direct.audit_context import request_from_flags, run_with_audit_context
from minutebook_cli.errors import CommandError
from minutebook_cli.terminal import note, pluralise, print_json, terminal_safe
from minutebook_settings import Settings, load

_LARGEST_FILE_MB = 256


def trace(
    *,
    text: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    file: Path | None = None,
    reason: Reason = "",
    thorough: bool = False,
    hold: bool = False,
    erase: bool = False,
    whole_chats: bool = False,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    as_json: Json = False,
    config: Config = None,
    data: Data = None,
) -> None:
    """Show everywhere that a text or a file went. With --hold or --erase, act on it all and write a signed receipt.

    Args:
        text: A password or a phrase. Give `-` to have it read from standard input, and keep it out of your history.
        file: A file, which is found by its bytes, whatever it was called.
        thorough: Read every chat, and use no index. It is done anyway for up to 1,000 chats.
        hold: Place one hold on every chat and file that has it.
        erase: Erase it from every chat, and erase every file that has it. What is held stays.
        whole_chats: With --erase, erase each of those chats whole.
        output: A new file for the receipt. By default it goes in this folder, and is named after the time.
    """
    if hold and erase:
        raise CommandError("Give either --hold or --erase.")
    if (whole_chats or yes or dry_run) and not erase:
        raise CommandError("--whole-chats, --yes and --dry-run go with --erase.")
    if output and not (hold or erase):
        raise CommandError("--output is for the receipt of --hold or --erase.")
    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if text == "-" else text
    flags = {"text": text, "file": file and _encoded(file), "reason": reason, "thorough": thorough or None}
    settings = load(config=config, data=data)
    if erase:
        order = request_from_flags(TraceErasureRequest, whole_chats=whole_chats, dry_run=dry_run or not yes, **flags)
        _act(settings, order, output, as_json=as_json)
        require_yes(yes, dry_run)
    elif hold:
        _act(settings, request_from_flags(TraceRequest, **flags), output, as_json=as_json)
    else:
        work = partial(tracer.trace, request=request_from_flags(TraceRequest, **flags))
        (print_json if as_json else _print_trace)(run_with_audit_context(settings, work, "Tracing"))


def _encoded(file: Path) -> bytes:
    with file.open("rb") as opened:
        if len(data := opened.read(_LARGEST_FILE_MB * 2**20 + 1)) > _LARGEST_FILE_MB * 2**20:
            raise CommandError(f"A file of up to {_LARGEST_FILE_MB} MiB can be traced.")
    return b64encode(data)


def _act(settings: Settings, request: TraceRequest, output: Path | None, *, as_json: bool) -> None:
    """The receipt's file is made first, since what has been erased cannot be found again to write another."""
    path = output or Path(f"receipt-{datetime.now(UTC):%Y%m%d-%H%M%S}.jsonl")
    erases = isinstance(request, TraceErasureRequest)

    async def act(audit: AuditContext) -> Receipt:
        if isinstance(request, TraceErasureRequest):
            return await custody.erase_traced(audit, request, settings)
        return await custody.hold_traced(audit, request, settings)

    if isinstance(request, TraceErasureRequest) and request.dry_run:
        done = run_with_audit_context(settings, act, "Tracing")
    else:
        with opened_output(path) as file:
            done = run_with_audit_context(settings, act, "Tracing", erases=erases)
            file.write((done.receipt or "").encode())
        note(f"Wrote the receipt to {path}. `minutebook verify {path}` checks it.")
    if as_json:
        print_json(done)
    else:
        _print_receipt(done, is_erasure=erases)
    note_second_person(done.needs_approval)


def _print_receipt(done: Receipt, *, is_erasure: bool) -> None:
    if not is_erasure:
        print(
            f"Placed {done.hold_id or 'no hold'}. It is in {pluralise(done.held, 'chat or file', 'chats and files')}."
        )
    else:
        verb = "Would erase" if done.dry_run else "Erased"
        print(f"{verb} it from {pluralise(done.erased, 'place')}. Kept by a hold: {done.held:,}. Left: {done.left:,}.")
    _print_list("Out of reach:", [each.what for each in done.out_of_reach])


def _print_trace(found: Trace) -> None:
    print(f"Found in {pluralise(len(found.chats), 'chat')} and {pluralise(len(found.things), 'other place')}.")
    for chat in found.chats:
        owner = ", ".join((chat.account or chat.account_id, *chat.people))
        copy = f", a {chat.copy_of.kind} of {chat.copy_of.chat_id}" if chat.copy_of else ""
        _print_list(f"{chat.id}, of {owner}{copy}{', deleted' * chat.deleted}:", _lines_of(chat))
    for it in found.things:
        lines, names = [f"{_time(it.at)}  stored by {it.by}"], it.collection_names
        lines += (f"in the collection {id}{f' ({names[id]})' if id in names else ''}" for id in it.collection_ids)
        lines += (f"embedded by {model}" for model in it.embedded_by)
        _print_list(f"The {it.kind} {it.id}{f' ({it.name})' if it.name else ''}, of {it.owner}:", lines)
    _print_list("Providers that got it:", list(map(_delivery, found.providers)))
    _print_list("Not searched:", found.not_searched)


def _lines_of(chat: TracedChat) -> list[str]:
    lines = []
    for seen in chat.messages:
        where = f"the {seen.role or 'message'}'s {seen.message_id}" if seen.message_id else "the chat itself"
        lines.append(f"{_time(seen.at)}  in {where}: {', '.join(seen.within)} ({seen.state.replace('_', ' ')})")
    for use in chat.tool_calls:
        how = " and ".join(word for word, did in (("in the call", use.got), ("in the result", use.gave)) if did)
        lines.append(f"{_time(use.at)}  {how} of the tool {use.name}, of {use.tool_id or 'the client'}")
    for share in chat.shares:
        readers = "anyone with the link" if share.reader_ids is None else ", ".join(share.reader_ids)
        until = f", until {_time(share.until)}" if share.until else ""
        lines.append(f"{_time(share.since) if share.since else 'Its folder is'}  shared with {readers}{until}")
    return [*lines, *map(_delivery, chat.providers)]


def _delivery(it: Delivery) -> str:
    who = " at ".join(filter(None, (it.provider, it.host))) or "its provider"
    return f"{_time(it.first_at)}  sent to {it.model} ({who}) in {pluralise(it.requests, 'request')}"


def _time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def _print_list(heading: str, lines: list[str]) -> None:
    if lines:
        print("\n" + "\n  ".join(" ".join(terminal_safe(line).splitlines()) for line in (heading, *lines)))
