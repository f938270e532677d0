"""Spans, if OpenTelemetry's variables ask for them. Until they do, nothing of it is even imported."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Literal, TypeAlias

from minutebook_settings import ConfigError

if TYPE_CHECKING:
    from minutebook_runtime.telemetry.otlp import Span, Tracer

SpanKind: TypeAlias = Literal["SERVER", "CLIENT", "PRODUCER", "CONSUMER", "INTERNAL"]
Attributes: TypeAlias = dict[str, str | int | float | list[str] | None]

_NO_SPAN = nullcontext()
_tracer: "Tracer | None" = None


@contextmanager
def export_spans(role: str) -> Iterator[None]:
    global _tracer
    if is_configured():
        from minutebook_runtime.telemetry.otlp import Tracer

        _tracer = Tracer(role)
    try:
        yield
    finally:
        if _tracer:
            _tracer.close()
        _tracer = None


def is_configured() -> bool:
    exporter = _variable("TRACES_EXPORTER")
    if _variable("SDK_DISABLED") == "true" or exporter == "none" or not (exporter or _otlp("ENDPOINT")):
        return False
    if exporter not in ("", "otlp") or _otlp("PROTOCOL") not in ("", "http/protobuf"):
        raise ConfigError(
            "Traces go out only as OTLP over HTTP. Set OTEL_TRACES_EXPORTER=otlp and "
            "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, or turn them off with OTEL_TRACES_EXPORTER=none."
        )
    return True


def is_enabled() -> bool:
    return _tracer is not None


def span(name: str, kind: SpanKind, parent: str | None = None) -> AbstractContextManager["Span | None"]:
    """Opens a span.

    A server or consumer span continues the traceparent `parent`; any other is the current one's child.
    """
    return _tracer.span(name, kind, parent) if _tracer else _NO_SPAN


def traceparent() -> str | None:
    return _tracer.traceparent() if _tracer else None


def headers() -> dict[str, str]:
    """The trace headers for a request to another server."""
    return {"traceparent": parent} if (parent := traceparent()) else {}


def _otlp(name: str) -> str:
    return _variable(f"EXPORTER_OTLP_TRACES_{name}") or _variable(f"EXPORTER_OTLP_{name}")


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
