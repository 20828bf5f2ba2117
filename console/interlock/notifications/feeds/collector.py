"""The feed of an OpenTelemetry collector. Only this module needs the `traces` extra."""

import logging
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib import metadata
from typing import cast

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider, sampling
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator

from interlock.models import Feed
from interlock.notifications.feeds import spans
from interlock.notifications.feeds.cursors import Stretch
from interlock.notifications.feeds.spans import Span
from interlock.notifications.senders.failures import Undelivered
from interlock.notifications.senders.sending import Tries
from interlock.protocol.notices import Failure

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_REFUSED = Failure("The collector did not take the spans. The worker's log has the cause.")


class Collector:
    key = name = "traces"
    is_traces = True

    def __init__(self) -> None:
        # This one quotes a header that it cannot read, and that may be a key.
        logging.getLogger("opentelemetry.util.re").setLevel(logging.ERROR)
        self._exporter, self._tries, self._ids = OTLPSpanExporter(), Tries(), _GivenIds()
        # Neither provider becomes the global one, so no library starts to trace through them.
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler
        named = {"service.name": "interlock", **OTELResourceDetector().detect().attributes}
        self._tracer = TracerProvider(
            sampling.ALWAYS_ON,
            Resource.create(named),
            shutdown_on_exit=False,
            id_generator=self._ids,
        ).get_tracer("interlock", metadata.version("interlock-console"))

    def compose(self, feed: Feed, stretch: Stretch) -> list[Span] | None:
        return list(filter(self._is_sampled, spans.between(feed.seq, stretch.seq))) or None

    def send(self, found: list[Span], more_seconds: float) -> Failure | None:
        return self._tries.make(partial(self._export, [self._finished(span) for span in found]))

    def _is_sampled(self, span: Span) -> bool:
        """By a digest of the run's id, since a ratio would meet the fixed bits of a UUID."""
        verdict = self._sampler.should_sample(Context(), spans.id_of(span.run_id), span.name)
        return verdict.decision == sampling.Decision.RECORD_AND_SAMPLE

    def _finished(self, span: Span) -> ReadableSpan:
        context = Context()
        if span.parent_id:
            parent = trace.SpanContext(span.run_id.int, span.parent_id, is_remote=False)
            context = trace.set_span_in_context(trace.NonRecordingSpan(parent), context)
        self._ids.trace_id, self._ids.span_id = span.run_id.int, span.id
        made = self._tracer.start_span(
            span.name, context, attributes=span.attributes, start_time=_nanoseconds(span.start)
        )
        if span.is_error:
            made.set_status(trace.StatusCode.ERROR)
        made.end(_nanoseconds(span.end))
        return cast(ReadableSpan, made)

    def _export(self, finished: list[ReadableSpan]) -> None:
        if self._exporter.export(finished) != SpanExportResult.SUCCESS:
            raise Undelivered(_REFUSED)


class _GivenIds(IdGenerator):
    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


def _nanoseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000
