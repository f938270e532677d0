"""A few modules rely on parts of libraries that no version number promises to keep.

When a digest differs after an upgrade, read the library's change beside the module named, then put the new digest here.
"""

import ast
import hashlib
import inspect
import re
from pathlib import Path
from unittest.mock import Mock

import nats.aio.client
import pytest
from litestar import Litestar, post
from litestar.testing import TestClient
from mcp.client import stdio
from nats.aio.client import Client
from nats.aio.subscription import Subscription
from nats.aio.transport import TcpTransport
from nats.protocol.parser import Parser
from pydantic import BaseModel, ValidationError
from uvicorn.protocols.http import flow_control, httptools_impl
from uvicorn.server import Server, ServerState

from minutebook_gateway.web import validation
from minutebook_log.nats import transport_patch

ROOT = Path(__file__).parents[2]


def methods_using(owner, pattern):
    methods = (method for _, method in sorted(vars(owner).items()) if inspect.isfunction(method))
    return [method for method in methods if re.search(pattern, inspect.getsource(method))]


RELIED_ON = {
    "minutebook_log.nats.fast_path": [
        *methods_using(Client, r"self\._(ps|sid|subs|pending|pending_data_size|transport|flush_queue)\b"),
        Parser,
        Subscription,
    ],
    "minutebook_log.nats.transport_patch": [
        *methods_using(Client, "TcpTransport|DEFAULT_BUFFER_SIZE"),
        Client._flusher,
        TcpTransport,
    ],
    "minutebook_log.nats.majority": [Client._attempt_reconnect, Client._select_next_server, Client._process_info],
    "minutebook_gateway.web.connection": [httptools_impl, flow_control, Server, ServerState],
    "minutebook_tools.toolkits.servers.mcp_stdio_patch": [stdio.stdio_client],
}
DIGESTS = {
    "minutebook_log.nats.fast_path": "bed0fa0c66953367",
    "minutebook_log.nats.transport_patch": "9878d80096801b10",
    "minutebook_log.nats.majority": "f0f06630ff9ed002",
    "minutebook_gateway.web.connection": "23b9469b8a2848ad",
    "minutebook_tools.toolkits.servers.mcp_stdio_patch": "bf2239d1eec95cab",
}


def digest_of(parts):
    return hashlib.sha256("".join(map(inspect.getsource, parts)).encode()).hexdigest()[:16]


@pytest.mark.parametrize("module", RELIED_ON)
def test_the_library_code_that_a_module_reaches_into_is_as_it_was_read(module):
    assert digest_of(RELIED_ON[module]) == DIGESTS[module]


def test_nats_py_still_needs_a_write_to_a_reset_socket_to_be_called_a_lost_connection():
    def write_with(transport):
        transport._io_writer = Mock(**{"writelines.side_effect": RuntimeError("the handler is closed")})
        transport.writelines([b"PING\r\n"])

    with pytest.raises(RuntimeError):
        write_with(TcpTransport())
    transport_patch.install()
    with pytest.raises(ConnectionResetError):
        write_with(nats.aio.client.TcpTransport())


class Inner(BaseModel):
    numbers: list[int]


class Outer(BaseModel):
    inner: Inner


def test_pydantic_stops_at_the_first_bad_item_of_a_nested_model():
    with pytest.raises(ValidationError) as invalid:
        validation._validator(Outer).validate_python({"inner": {"numbers": ["a", "b", "c"]}})
    assert invalid.value.error_count() == 1


def test_litestar_decodes_a_body_with_the_plugin_s_own_decoder(monkeypatch):
    @post("/")
    async def take(data: Outer) -> list[int]:
        return data.inner.numbers

    monkeypatch.setattr(validation, "validated", validated := Mock(wraps=validation.validated))
    with TestClient(Litestar([take], plugins=[validation.BodyValidationPlugin()], logging_config=None)) as client:
        assert client.post("/", json={"inner": {"numbers": [1]}}).json() == [1]
    validated.assert_called_once_with(Outer, {"inner": {"numbers": [1]}}, extra="forbid")


@pytest.mark.slow
def test_no_source_imports_a_private_name_of_a_library():
    """import-linter sees only a library's top-level name."""
    private = [
        f"{path.relative_to(ROOT)}: {node.module}.{name.name}"
        for folder in ("libs", "services")
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ImportFrom) and not node.module.startswith("minutebook_")
        for name in node.names
        if re.search(r"\._[^_]", f"{node.module}.{name.name}")
    ]
    assert private == []
