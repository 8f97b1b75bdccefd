"""Spans and metrics, as a collector and Prometheus get them."""

import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from rig import Call, Reply, bash, say, steps, wait_for
from rig.services import Host


@pytest.fixture
def spans(product):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            received.extend(span for of in request.resource_spans for scope in of.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{collector.server_port}"
        product.env |= {"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint}
        product.restart()
        yield received
        collector.shutdown()


def test_a_turn_and_its_subagent_are_one_trace_with_no_content(product, model, spans):
    parent, child = steps(Reply(calls=[Call("subagent", {"task": "count"})])), steps(bash("echo quince"), say("one"))
    model.script = lambda request: (parent if "the secret plan" in request.text else child)(request)
    session = product.session(product.agent(harness={"subagents": {"depth": 1}}))
    session.turn("the secret plan")
    wait_for(lambda: sum(span.name.startswith("invoke_agent") for span in spans) == 2, "both turns' spans")
    kinds = {span.span_id: span.name.split()[0] for span in spans}
    nesting = {(kinds.get(span.parent_span_id), kinds[span.span_id]) for span in spans}
    turn, call = "invoke_agent", "execute_tool"
    assert nesting == {(None, turn), (turn, "chat"), (turn, call), (call, turn)}
    assert {f"sesn_{span.trace_id.hex()}" for span in spans} == {session.id}
    assert not any(word in str(spans) for word in ("quince", "secret plan"))


def test_metrics_count_what_happened_and_need_a_key(product, model):
    product.session().run(model, "true")
    assert 'reinsman_tool_calls_total{tool="bash",outcome="ok"} 1\n' in product.http.get("/metrics").text
    assert httpx2.get(f"{product.url}/metrics").status_code == 401


def export_to(product, collector):
    product.env |= {"OTEL_TRACES_EXPORTER": "otlp", "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    product.restart()
    product.session().turn()


def test_a_busy_collector_gets_the_same_spans_again_no_sooner_than_it_asks(product):
    times, refusals = [], [(429, {"retry-after": "2"}, b""), *[(503, {}, b"")] * 3]

    def answer(_):
        times.append(time.monotonic())
        return refusals.pop(0) if refusals else (200, {}, b"")

    with Host(answer) as collector:
        export_to(product, collector)
        wait_for(lambda: len(times) >= 5, "the fifth attempt")
    assert (times[1] - times[0] >= 2, len({hit.body for hit in collector.hits[:5]})) == (True, 1)
    assert "reinsman_spans_dropped_total 0" in product.http.get("/metrics").text


def test_spans_that_a_collector_rejects_are_counted_and_not_sent_again(product):
    rejection = ExportTraceServiceResponse(partial_success={"rejected_spans": 1, "error_message": "too old"})
    answers = [rejection.SerializeToString()]
    with Host(lambda _: (200, {}, answers.pop() if answers else b"")) as collector:
        export_to(product, collector)
        wait_for(lambda: "too old" in (product.root / "server.log").read_text(), "the warning")
        assert "reinsman_spans_dropped_total 1" in product.http.get("/metrics").text
    assert len({hit.body for hit in collector.hits}) == len(collector.hits)
