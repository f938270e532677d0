import subprocess
import sys
from secrets import token_hex

import pytest

from minutebook_runtime.telemetry import tracing
from minutebook_settings import ConfigError
from tests.operations.support import entries
from tests.support.upstream import script
from tests.support.waiting import wait_until
from tests.tools.scripts import call, calling

CALLER = "00f067aa0ba902b7"


def traced(api, prompt, flags="01", **body):
    trace_id = token_hex(16)
    return trace_id, api.complete(prompt, headers={"traceparent": f"00-{trace_id}-{CALLER}-{flags}"}, **body)


def whole(deployment, trace_id, size):
    spans = wait_until(lambda: len(spans := deployment.collector.trace(trace_id)) >= size and spans)
    return {span.id: span for span in spans}


def lineage(spans, span):
    return [*(lineage(spans, spans[span.parent]) if span.parent != CALLER else ()), (span.service, span.name)]


def test_one_trace_follows_a_request_through_the_gateway_the_queues_the_worker_and_a_tool(deployment, api, upstream):
    trace_id, answer = traced(api, calling(call("calculator", expression="6*7")), tool_ids=["calculator"], top_p=0.5)
    spans = whole(deployment, trace_id, 10)
    first, last = sorted((s for s in spans.values() if s.name == "chat plain"), key=lambda s: len(lineage(spans, s)))
    (tool,) = (span for span in spans.values() if span.name == "execute_tool calculator")
    assert lineage(spans, last) == [
        ("minutebook-gateway", "POST /v1/chat/completions"),
        ("minutebook-gateway", "send plain"),
        ("minutebook-worker", "process plain"),
        ("minutebook-worker", "send (tools)"),
        ("minutebook-tools", "process (tools)"),
        ("minutebook-tools", "send plain"),
        ("minutebook-worker", "process plain"),
        ("minutebook-worker", "chat plain"),
    ]
    assert lineage(spans, tool)[:-1] == lineage(spans, last)[:5]
    assert tool.attributes["gen_ai.tool.name"] == "calculator"
    assert first.attributes.items() >= {
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.conversation.id", answer.headers["x-chat-id"]),
        ("gen_ai.request.model", "plain"),
        ("gen_ai.request.top_p", 0.5),
        ("gen_ai.usage.input_tokens", 10),
    }
    assert upstream.headers[-1]["traceparent"] == f"00-{trace_id}-{last.id}-01"


def test_a_failure_has_the_same_ids_in_the_trace_and_in_the_logs_of_the_gateway_and_the_worker(deployment, api):
    trace_id, answer = traced(api, script(fail=[{"status": 401}]))
    failed = [span for span in whole(deployment, trace_id, 4).values() if span.failed]
    assert [(span.name, span.attributes["error.type"]) for span in failed] == [("chat plain", "upstream_refused")]
    ids = {"request_id": answer.headers["x-request-id"], "chat_id": answer.headers["x-chat-id"], "trace_id": trace_id}
    wait_until(lambda: entries(deployment, role="worker", code="upstream_refused", **ids))
    wait_until(lambda: entries(deployment, role="gateway", route="/v1/chat/completions", status=424, **ids))


def test_a_caller_that_does_not_sample_gets_no_spans_and_a_broken_header_starts_a_trace(deployment, api):
    unsampled, _ = traced(api, "Hello", flags="00")
    request_id = api.complete("Hello", headers={"traceparent": "nonsense"}).headers["x-request-id"]
    (line,) = wait_until(lambda: entries(deployment, request_id=request_id))
    assert len(whole(deployment, line["trace_id"], 4)) == 4
    assert deployment.collector.trace(unsampled) == []


@pytest.mark.parametrize("path", ["/health", "/nowhere", "/v1/models", "/api/models", "/chatkit", "/minutebook/docs"])
def test_every_answer_has_a_request_id_of_its_own(api, path):
    answers = [api.http.get(path, headers={"x-api-key": key, "x-request-id": "theirs"}) for key in (api.key, "wrong")]
    assert (
        len({answer.headers["x-request-id"] for answer in answers if answer.headers["x-request-id"][:4] == "req_"}) == 2
    )


@pytest.mark.parametrize(
    ("variables", "is_on"),
    [
        ({}, False),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1/v1/traces"}, True),
        ({"OTEL_TRACES_EXPORTER": "OTLP"}, True),
        ({"OTEL_TRACES_EXPORTER": "otlp", "OTEL_SDK_DISABLED": "True"}, False),
        ({"OTEL_TRACES_EXPORTER": "none", "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"}, False),
    ],
)
def test_the_standard_variables_turn_tracing_on_and_off(monkeypatch, variables, is_on):
    monkeypatch.setattr("os.environ", variables)
    assert tracing.is_configured() == is_on


def test_a_protocol_that_is_not_spoken_is_refused_by_name(monkeypatch):
    monkeypatch.setattr("os.environ", {"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"})
    with pytest.raises(ConfigError, match="http/protobuf"):
        tracing.is_configured()


@pytest.mark.slow
def test_unless_it_is_asked_for_the_sdk_is_not_even_imported():
    program = """
import sys
import minutebook_log.jobs.job_telemetry
from minutebook_runtime.telemetry import tracing
with tracing.export_spans("worker"), tracing.span("x", "SERVER") as span:
    assert span is None and "opentelemetry.sdk" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], env={}, check=True)
