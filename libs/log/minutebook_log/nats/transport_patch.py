"""A repair to nats-py, for which it has no setting.

uvloop raises RuntimeError on a write to a socket that has just been reset. nats-py 2.17 takes that for a closed loop:
its flusher ends without reconnecting, and until its reader notices, any publish raises the same error.
"""

import nats.aio.client
from nats.aio.transport import TcpTransport


class _Transport(TcpTransport):
    def writelines(self, payload: list[bytes]) -> None:
        try:
            super().writelines(payload)  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            raise ConnectionResetError("the connection was lost") from error


def install() -> None:
    vars(nats.aio.client)["TcpTransport"] = _Transport
