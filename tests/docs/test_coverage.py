"""Whatever is public is in the manual."""

import re
from typing import get_args

from pydantic import BaseModel

from minutebook_gateway.doors import native
from minutebook_settings import Settings
from tests.docs.pages import MANUAL

CODE = " ".join(re.findall("`[^`\n]+`", MANUAL.replace("```", "")))


def settings_in(kind):
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            yield name
            yield from settings_in(field.annotation)
    for argument in get_args(kind):
        yield from settings_in(argument)


def test_every_setting_is_named():
    names = set(settings_in(Settings))
    assert {"cached_input", "cost_per_day", "checkpoint", "headers_env"} <= names
    assert {name for name in names if not re.search(rf"[`\[. ]{name}[`\]. ]", CODE)} == set()


def test_the_manual_has_every_native_route():
    def shape(path):
        return re.sub("{.*?}", "{}", path.removeprefix("/minutebook"))

    routes = {(method, shape(route.path)) for route in native.router.routes for method in route.methods - {"OPTIONS"}}
    named = {(method, shape(path)) for method, path in re.findall(r"`([A-Z]+) (/[^`? ]*)", CODE)}
    assert ("PUT", "/chats/{}/head") in routes
    assert routes - named == set()
