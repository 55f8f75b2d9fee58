"""OpenTelemetry spans for a run, its rounds and its calls, named by the GenAI conventions.

Imported only when tracing is on. No span holds a message, an argument or a result.
"""

from collections.abc import Mapping

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway.core.errors import Outcome, excerpt
from gateway.core.journal.call import Call
from gateway.core.model import Reply
from gateway.core.policy.callers import Caller
from gateway.core.usage.ledger import OTHER, Ledger
from gateway.telemetry.log import Log
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.watcher import RunWatcher

_PROPAGATOR = TraceContextTextMapPropagator()


def make_provider() -> TracerProvider:
    """Set up by the standard `OTEL_*` variables."""
    resource = Resource.create({"service.name": "tool-gateway"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider


class TracingWatcher(RunWatcher):
    def __init__(
        self, tracer: Tracer, metrics: Metrics, log: Log, ledger: Ledger, api: str, headers: Mapping[str, str]
    ) -> None:
        super().__init__(metrics, log, ledger, api, headers)
        self._tracer = tracer
        self._run = tracer.start_span(api, _PROPAGATOR.extract(headers), SpanKind.SERVER)
        self._round: Span | None = None
        self._call_spans: dict[str, Span] = {}

    def identified(self, caller: Caller, model: str) -> None:
        super().identified(caller, model)
        self._run.set_attribute("gateway.key", caller.key_name)
        if self._api in ("chat", "responses", "messages"):
            self._run.update_name(f"invoke_agent {caller.agent_id}".strip())
            self._run.set_attributes(
                {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": caller.agent_id}
            )

    def round_began(self) -> Mapping[str, str]:
        super().round_began()
        if self._round is not None:  # it was refused, and this one has less in it
            _end(self._round, "context_length_exceeded")
        self._round = self._child("chat", model := excerpt(self._model, 100), SpanKind.CLIENT)
        self._round.set_attribute("gen_ai.request.model", model)
        return _headers(self._round)

    def round_ended(self, reply: Reply) -> None:
        super().round_ended(reply)
        assert self._round is not None
        self._round.set_attributes(
            {"gen_ai.provider.name": reply.upstream, "gen_ai.response.finish_reasons": [reply.finish]}
        )
        for theirs, ours in (("prompt_tokens", "input_tokens"), ("completion_tokens", "output_tokens")):
            if isinstance(count := (reply.usage or {}).get(theirs), int):
                self._round.set_attribute(f"gen_ai.usage.{ours}", count)
        self._round.end()
        self._round = None

    def call_began(self, call: Call) -> Mapping[str, str]:
        name = call.name if call.report.server else OTHER
        span = self._call_spans[call.ref] = self._child("execute_tool", name, SpanKind.INTERNAL)
        span.set_attributes({"gen_ai.tool.name": name, "gen_ai.tool.call.id": call.ref})
        return _headers(span)

    def call_ended(self, call: Call) -> None:
        super().call_ended(call)
        if call.ref not in self._call_spans:  # it was never sent
            self.call_began(call)
        _end(self._call_spans.pop(call.ref), None if call.outcome == Outcome.OK else call.outcome)

    def ended(self, run_id: str, status: int, error: str | None) -> None:
        super().ended(run_id, status, error)
        if self._round is not None:
            _end(self._round, str(status))
        self._run.set_attributes({"gateway.run_id": run_id, "http.response.status_code": status})
        _end(self._run, str(status) if status >= 500 else None)

    def left(self, run_id: str) -> None:
        super().left(run_id)
        self._run.set_attribute("gateway.run_id", run_id)
        self._run.end()

    def _child(self, operation: str, subject: str, kind: SpanKind) -> Span:
        attributes = {"gen_ai.operation.name": operation}
        return self._tracer.start_span(
            f"{operation} {subject}", set_span_in_context(self._run), kind, attributes
        )


def _headers(span: Span) -> dict[str, str]:
    headers: dict[str, str] = {}
    _PROPAGATOR.inject(headers, set_span_in_context(span))
    return headers


def _end(span: Span, error: str | None) -> None:
    if error is not None:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end()
