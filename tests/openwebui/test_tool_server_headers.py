"""Open WebUI's clients send a tool server's headers as an object, or as the text of one."""

import pytest
from pydantic import ValidationError

from minutebook_gateway.doors.openwebui.tools import ToolServerConnection


def headers_of(given):
    return ToolServerConnection.model_validate({"url": "http://127.0.0.1:1", "headers": given}).server(0).headers


def test_headers_may_be_an_object_or_its_text():
    assert headers_of({"X-Team": "a"}) == headers_of('{"X-Team": "a"}') == {"X-Team": "a"}
    assert headers_of("") == headers_of(None) == {}


@pytest.mark.parametrize("given", ["X-Team: a", "[]"])
def test_other_text_is_refused(given):
    with pytest.raises(ValidationError, match="headers"):
        headers_of(given)
