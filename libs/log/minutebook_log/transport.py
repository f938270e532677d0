"""Two repairs to nats-py, for which it has no settings.

uvloop raises RuntimeError on a write to a socket that has just been reset. nats-py 2.17 takes that for a closed loop:
its flusher ends without reconnecting, and until its reader notices, any publish raises the same error.

And it looks at each character of each header's name, which took a tenth of a gateway's time.
"""

import nats.aio.client
from nats.aio.transport import TcpTransport


class _Transport(TcpTransport):
    def writelines(self, payload: list[bytes]) -> None:
        try:
            super().writelines(payload)  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            raise ConnectionResetError("the connection was lost") from error


def headers_in(block: bytes) -> dict[str, str]:
    lines = (line.partition(":") for line in block.decode(errors="replace").split("\r\n"))
    return {name: value.strip() for name, colon, value in lines if colon}


def install() -> None:
    vars(nats.aio.client)["TcpTransport"] = _Transport
    nats.aio.client.Client._parse_header_lines = staticmethod(headers_in)  # type: ignore[assignment]
