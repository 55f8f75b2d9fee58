from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.gateways import GatewayProcess
from tests.support.servers import Server, call, reply

TRACE = "0af7651916cd43dd8448eb211c80319c"


class Collector(Server):
    def __init__(self):
        self.spans = []

    def routes(self):
        return [web.post("/v1/traces", self._take)]

    async def _take(self, request):
        for resource in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            self.spans += [span for scope in resource.scope_spans for span in scope.spans]
        return web.Response()


async def test_a_run_is_one_trace_that_reaches_the_model_and_the_tool(
    serve, started, model, shop, monkeypatch
):
    collector = await started(Collector())
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    gateway = await serve(GatewayProcess, agents={"support": {"model_id": "model"}})
    model.says(reply(call("lookup", order="private"), call("made_up")), "Done.")
    await gateway.chat({"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}, model="support")
    await gateway.stop()

    *children, run = spans = collector.spans
    names = ["chat model", "chat model", "execute_tool lookup", "execute_tool other", "invoke_agent support"]
    assert sorted(span.name for span in spans) == names and "private" not in str(spans)
    assert {(span.trace_id.hex(), span.parent_span_id) for span in children} == {(TRACE, run.span_id)}
    (lookup,) = (span for span in spans if "lookup" in span.name)
    assert lookup.span_id.hex() in shop.headers[0]["traceparent"] and TRACE in model.headers[0]["traceparent"]


async def test_the_exporter_none_turns_tracing_off(serve, started, model, monkeypatch):
    collector = await started(Collector())
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    gateway = await serve()
    model.says("Hi.")
    await gateway.ask()
    await gateway.stop()
    assert not collector.spans and "traceparent" not in model.headers[0]
