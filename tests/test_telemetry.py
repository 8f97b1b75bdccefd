"""Spans and metrics, as a collector and Prometheus get them."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from rig import Call, Reply, bash, say, steps, wait_for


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
