"""Prometheus's endpoint. Nothing is counted in the process, so every web gives the same answer."""

import math
from collections.abc import Iterator

from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from interlock.notifications.feeds.feed_list import Lag
from interlock.protocol.errors import Forbidden, SignedOut
from interlock.protocol.states import ReviewKind, RunStatus
from interlock.runs.metrics import UNFINISHED, Backlog, Metrics, measure
from interlock.runs.usage import Total
from interlock.serving import tokens

_QUANTILES = (0.5, 0.95, 1)
_ASKING = [kind for kind in ReviewKind if kind != ReviewKind.UNKNOWN_OUTCOME]


@require_safe
@never_cache
def show(request: HttpRequest) -> HttpResponse:
    try:
        if (token := tokens.of_person(request)) is None:
            raise SignedOut("No valid token. Send `Authorization: Bearer TOKEN`.")
        found = measure(token.person)
    except (SignedOut, Forbidden) as refusal:
        headers = {"WWW-Authenticate": "Bearer"} if isinstance(refusal, SignedOut) else {}
        return HttpResponse(f"{refusal.message}\n", "text/plain", refusal.status, headers=headers)
    return HttpResponse(generate_latest(_Families(found)), CONTENT_TYPE_PLAIN_0_0_4)


class _Families(Collector):
    def __init__(self, found: Metrics) -> None:
        self.found = found

    def collect(self) -> Iterator[Metric]:
        found = self.found
        runs = _gauge("runs", "Runs that have not ended.", "agent", "status")
        queue_age = _gauge("queue_age_seconds", "The longest wait of a queued run.", "agent")
        reviews = _gauge("pending_reviews", "Reviews that wait for a person.", "agent", "kind")
        review_age = _gauge("review_age_seconds", "The longest wait of a review.", "agent", "kind")
        unknown = _gauge("unknown_outcomes", "Outcomes that an operator must settle.", "agent")
        runaways = _gauge("likely_runaways", "Runs that are marked as runaways.", "agent")
        able = _gauge("agent_workers", "Ready workers that can run the agent.", "agent")
        blocked = _gauge("blocked_threads", "Threads whose calls are refused.", "agent")
        # Zeros too: an alert cannot compare a series that is absent.
        for agent in found.agents:
            for status in UNFINISHED:
                runs.add_metric([agent, status], found.runs.get((agent, status), Backlog()).count)
            queued = found.runs.get((agent, RunStatus.QUEUED), Backlog())
            queue_age.add_metric([agent], queued.oldest_seconds)
            for kind in _ASKING:
                pending = found.reviews.get((agent, kind), Backlog())
                reviews.add_metric([agent, kind], pending.count)
                review_age.add_metric([agent, kind], pending.oldest_seconds)
            lost = found.reviews.get((agent, ReviewKind.UNKNOWN_OUTCOME), Backlog())
            unknown.add_metric([agent], lost.count)
            runaways.add_metric([agent], found.runaways.get(agent, 0))
            # No worker runs a service, so a zero for one would be a false alarm.
            if agent in found.services:
                blocked.add_metric([agent], found.services[agent])
            else:
                able.add_metric([agent], sum(agent in names for names, _ in found.workers))
        yield from (runs, queue_age, reviews, review_age, unknown, runaways, able, blocked)
        yield GaugeMetricFamily("interlock_workers", "Ready workers.", len(found.workers))
        slots = sum(slots for _, slots in found.workers)
        yield GaugeMetricFamily("interlock_worker_slots", "Runs that they can hold.", slots)
        yield _summary("decision_seconds", "From a card to its decision.", found.decision_seconds)
        yield _summary("cancel_seconds", "From a cancel to the stop.", found.cancel_seconds)
        yield from _usage(found.usage)
        yield from _feeds(found.feeds)


def _feeds(lags: list[Lag]) -> Iterator[Metric]:
    labels = "feed", "kind"
    entries = _gauge("feed_lag_entries", "Audit entries that a feed has yet to send.", *labels)
    seconds = _gauge("feed_lag_seconds", "The age of the oldest of them.", *labels)
    for lag in lags:
        names = lag.feed.name, "traces" if lag.feed.is_traces else "audit"
        entries.add_metric(names, lag.entries)
        seconds.add_metric(names, lag.seconds)
    yield from (entries, seconds)


def _usage(totals: list[Total]) -> Iterator[Metric]:
    tokens = _counter("tokens", "Tokens that models have read and written.", "direction")
    cached = _counter("cached_tokens", "Input tokens that came from a provider's cache.")
    unpriced = _counter("unpriced_tokens", "Tokens that the cost leaves out.")
    cost = _counter("cost", "What the tokens that have a price have cost.", "currency")
    for each in totals:
        labels = [each.of["agent"], each.of["model"]]
        tokens.add_metric([*labels, "input"], each.input_tokens)
        tokens.add_metric([*labels, "output"], each.output_tokens)
        if each.unsplit_tokens:
            tokens.add_metric([*labels, "unknown"], each.unsplit_tokens)
        cached.add_metric(labels, each.cached_tokens)
        unpriced.add_metric(labels, each.unpriced_tokens)
        # An unpriced model has no series here, since a zero would say that it is free.
        for currency, amount in each.costs.items():
            cost.add_metric([*labels, currency], float(amount))
    yield from (tokens, cached, unpriced, cost)


def _counter(name: str, text: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"interlock_{name}", text, labels=["agent", "model", *labels])


def _gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"interlock_{name}", text, labels=labels)


def _summary(name: str, text: str, ordered: list[float]) -> Metric:
    """Without a count and a sum, which would have to cover all history and never fall."""
    summary = Metric(f"interlock_{name}", f"{text} Over the last hour.", "summary")
    for quantile in _QUANTILES:
        value = ordered[math.ceil(quantile * len(ordered)) - 1] if ordered else math.nan
        summary.add_sample(summary.name, {"quantile": str(quantile)}, value)
    return summary
