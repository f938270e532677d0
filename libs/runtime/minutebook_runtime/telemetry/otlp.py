"""OpenTelemetry's SDK. The provider is not made global, since libraries would put arguments and errors in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import version
from threading import Thread

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from minutebook_runtime.telemetry.tracing import Attributes, SpanKind

_LAST_EXPORT = 2.0
_W3C = TraceContextTextMapPropagator()
_CURRENT = ContextVar[Context | None]("span", default=None)


class Span:
    def __init__(self, span: trace.Span) -> None:
        self._span = span

    def rename(self, name: str) -> None:
        self._span.update_name(name)

    def set(self, attributes: Attributes) -> None:
        self._span.set_attributes({name: value for name, value in attributes.items() if value is not None})

    def fail(self, kind: str) -> None:
        """Marks the span as failed. `kind` is an error code or a type's name, and never a message."""
        self._span.set_attribute("error.type", kind)
        self._span.set_status(trace.StatusCode.ERROR)


class Tracer:
    def __init__(self, role: str) -> None:
        ours = {"service.name": f"minutebook-{role}", "service.version": version("minutebook"), "minutebook.role": role}
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("minutebook")

    @contextmanager
    def span(self, name: str, kind: SpanKind, parent: str | None) -> Iterator[Span]:
        is_a_beginning = kind in ("SERVER", "CONSUMER")
        context = _W3C.extract({"traceparent": parent or ""}, Context()) if is_a_beginning else _CURRENT.get()
        span = self._tracer.start_span(name, context, trace.SpanKind[kind])
        token = _CURRENT.set(trace.set_span_in_context(span))
        try:
            yield Span(span)
        finally:
            _CURRENT.reset(token)
            span.end()

    def traceparent(self) -> str | None:
        carrier: dict[str, str] = {}
        _W3C.inject(carrier, _CURRENT.get())
        return carrier.get("traceparent")

    def close(self) -> None:
        """Flushes spans with a time limit, so that a collector that is down does not delay shutdown."""
        closing = Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(_LAST_EXPORT)
