"""Open WebUI's exported models and prompts, as assistants."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from minutebook_events.assistants import AssistantOptions, handle_from
from minutebook_events.base import JsonObject
from minutebook_events.foreign_exports.conversation import EmptyChat
from minutebook_events.foreign_exports.pieces import ImportNote
from minutebook_events.foreign_exports.values import a_list, a_string, an_object, objects_in
from minutebook_events.json_text import json_or_text
from minutebook_events.prompt_variables import unknown_variables

_PLAIN = "It is a plain model, with no instructions or settings. Connect its server instead."
_OLLAMA_NAMES = {"num_predict": "max_tokens", "repeat_penalty": "repetition_penalty"}
_FEATURES = {"code_interpreter": "shell"}
_LEFT_OUT = {
    "filterIds": "Filters",
    "actionIds": "Actions",
    "skillIds": "Skills",
    "terminalId": "Terminals",
    "suggestion_prompts": "Suggested prompts",
    "tags": "Tags",
}
_ESCAPE = re.compile(r"""\\(?:[\\nrt"']|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})""")


@dataclass(frozen=True)
class ImportedAssistant:
    """`settings` has the fields of `AssistantSettings`, unchecked. `knowledge` names collections to look for."""

    source: str
    handle: str
    settings: JsonObject
    knowledge: list[str] = field(default_factory=list)
    notes: list[ImportNote] = field(default_factory=list)


def source_of_model(model_id: str) -> str:
    return f"open-webui model {model_id}"


def assistant_in(record: JsonObject) -> ImportedAssistant | None:
    """Older versions export the list of models that the page shows, with each saved model under `info`."""
    if a_string(record.get("command")) and isinstance(record.get("content"), str):
        return _of_prompt(record)
    for model in (an_object(record.get("info")), record):
        has_settings = "meta" in model and {"params", "base_model_id"} & model.keys()
        if has_settings and a_string(model.get("id")) and "chat" not in model:
            return _of_model(model)
    if record.get("object") == "model":
        raise EmptyChat(_PLAIN)
    return None


def _of_prompt(prompt: JsonObject) -> ImportedAssistant:
    command = prompt["command"].removeprefix("/")
    settings = {"name": a_string(prompt.get("name"), prompt.get("title"), command), "instructions": prompt["content"]}
    notes = list(_notes_on(prompt, prompt["content"], command))
    return ImportedAssistant(f"open-webui prompt {command}", handle_from(command), settings, notes=notes)


def _of_model(model: JsonObject) -> ImportedAssistant:
    id, meta, params = model["id"], an_object(model["meta"]), an_object(model.get("params"))
    instructions, base = a_string(params.get("system")), a_string(model.get("base_model_id"))
    options, notes = _options_in(params, id)
    features = (_FEATURES.get(each, each) for each in a_list(meta.get("defaultFeatureIds")) if isinstance(each, str))
    tools = (re.sub("^server:mcp:", "server:", each) for each in a_list(meta.get("toolIds")) if a_string(each))
    tool_ids = [*tools, *features]
    knowledge = [a_string(each.get("name"), each.get("id")) for each in objects_in(meta.get("knowledge"))]
    if not (base or instructions or options or tool_ids or knowledge):
        raise EmptyChat(_PLAIN)
    settings = {
        "name": a_string(model.get("name"), id),
        "description": a_string(meta.get("description"))[:2000],
        "instructions": instructions,
        "model": base or id,
        "tool_ids": tool_ids,
        "options": options,
    }
    notes += _notes_on(model, instructions, id)
    if a_string(meta.get("profile_image_url")).startswith(("data:", "http")):
        notes.append(ImportNote("Pictures of assistants, left out", id))
    # Without a base, its id is a real model's name, which must go on meaning that model.
    source = source_of_model(id) if base else f"open-webui settings of {id}"
    return ImportedAssistant(source, handle_from(id), settings, knowledge, notes)


def _options_in(params: JsonObject, id: str) -> tuple[JsonObject, list[ImportNote]]:
    options, notes = dict[str, Any](), list[ImportNote]()
    custom = an_object(params.get("custom_params"))
    typed = {name: json_or_text(value) for name, value in custom.items() if isinstance(value, str)}
    for given, value in (params | custom | typed).items():
        if given in ("system", "custom_params") or value in (None, "", [], {}):
            continue
        name = _OLLAMA_NAMES.get(given, given)
        with suppress(ValueError):
            AssistantOptions.model_validate(one := {name: _READERS[name](value) if name in _READERS else value})
            options |= one
            continue
        notes.append(ImportNote("Parameters that an assistant cannot hold, left out", f"{id}: {given}"))
    return options, notes


def _stops(value: Any) -> Any:
    """They are stored as they were typed, so a line break is a backslash and an n."""
    stops = [each.strip() for each in value.split(",") if each.strip()] if isinstance(value, str) else value
    return [_unescaped(each) if isinstance(each, str) else each for each in a_list(stops)] or stops


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), text)


def _biases(value: Any) -> Any:
    """They are stored as `token:bias` with commas between, and brought within range when they are used."""
    if not isinstance(value, str):
        return value
    pairs = (pair.split(":") for pair in value.split(","))
    return {int(token): max(-100, min(100, int(bias))) for token, bias in pairs}


_READERS = {"stop": _stops, "logit_bias": _biases}


def _notes_on(record: JsonObject, instructions: str, id: str) -> Iterator[ImportNote]:
    for key, what in _LEFT_OUT.items():
        if an_object(record.get("meta")).get(key) or record.get(key):
            yield ImportNote(f"{what} of assistants, left out", id)
    for name in unknown_variables(instructions):
        yield ImportNote("Variables that nothing fills in, kept as they are written", f"{id}: {name}")
    control = record.get("access_control", {})
    lists = (ids for grant in an_object(control).values() for ids in an_object(grant).values())
    if record.get("access_grants") or any(lists) or (control is None and "access_grants" not in record):
        yield ImportNote("Assistants that were shared there, and are private until you share them", id)
    if record.get("is_active") is False:
        yield ImportNote("Assistants that were turned off there, and can be used here", id)
