"""Spans, from real rows to a real OTLP/HTTP receiver."""

import os
import threading
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from interlock.conf import traces
from interlock.governance.calls import guard, journal
from interlock.governance.reviews.deciding import decide
from interlock.models import Feed
from interlock.notifications import delivery_list
from interlock.notifications.feeds import feed_list, spans
from interlock.notifications.feeds.collector import Collector
from interlock.protocol.endings import Failed, Succeeded
from interlock.protocol.errors import SetupError
from interlock.protocol.states import EffectStatus
from interlock.protocol.wire import Finish
from interlock.runs import erasure, lifecycle
from interlock.runtime.worker.feeder import Feeder
from tests.support import feeds, receivers, rows, store_tables
from tests.support.otlp import attributes_of, resources_in, spans_in


@pytest.fixture
def web(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with receivers.Receiver() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://{receiver.host}")
        yield receiver


def started():
    feeder = Feeder(Collector(), threading.Event())
    feeder.announce()
    return feeder


def succeed(people):
    return rows.end(rows.running(people.otto), Succeeded({}))


def fail_twice(people):
    attempt = rows.running(people.otto)
    for _ in range(2):
        effect_id = guard.begin(attempt, rows.begin(amount=424242)).effect_id
        failure = Finish(effect_id=effect_id, status=EffectStatus.FAILED, error="private")
        journal.finish(attempt, failure)
    return rows.end(attempt, Failed("private"))


def test_each_try_is_a_span_and_an_error_has_no_text(committed, web):
    feeder = started()
    fail_twice(committed)
    feeder.catch_up()
    first, second, root = spans_in(web.posts)
    assert [attributes_of(span)["interlock.try"] for span in (first, second)] == [1, 2]
    assert first.span_id != second.span_id
    assert first.start_time_unix_nano < first.end_time_unix_nano < second.start_time_unix_nano
    assert {span.status.code for span in (first, second, root)} == {Status.STATUS_CODE_ERROR}
    assert not any(b"private" in post.body or b"424242" in post.body for post in web.posts)


def test_a_denial_a_rejection_and_a_withdrawal_are_spans(committed, web):
    feeder = started()
    rejected, _ = rows.waiting(committed.otto, rows.call(), rows.question("private"))
    decide(person=committed.rosa, review_id=rejected.pk, body={"type": "reject"})
    lifecycle.cancel_run(person=committed.otto, run_id=rejected.run_id)
    rows.set_rule('then = "deny"')
    guard.begin(rows.running(committed.otto), rows.begin())
    feeder.catch_up()
    found = {span.name: attributes_of(span) for span in spans_in(web.posts)}
    assert {name: said["interlock.outcome"] for name, said in found.items()} == {
        "review transfer": "review.decided",
        "review question": "review.withdrawn",
        "invoke_agent billing": "run.cancelled",
        "execute_tool transfer": "policy.denied",
    }
    assert found["review transfer"]["interlock.decision"] == "reject"
    assert found["execute_tool transfer"]["interlock.rules"] == ["the rule"]


def test_traces_begin_when_they_are_first_asked_for(committed, web):
    succeed(committed)
    feeder, run = started(), succeed(committed)
    feeder.catch_up()
    assert [span.trace_id for span in spans_in(web.posts)] == [run.pk.bytes]


def test_refused_spans_show_as_lag_and_come_again_with_their_ids(committed, web):
    feeder, web.answers["v1"] = started(), 500
    fail_twice(committed)
    feeder.catch_up()
    [lag] = feed_list.lags(committed.ana)
    assert (lag.entries > 0, "did not take the spans" in lag.feed.error) == (True, True)
    assert delivery_list.trouble_count(committed.ana) == 1
    web.answers.clear()
    feeds.make_due()
    started().catch_up()
    refused, taken = web.posts
    assert spans_in([refused]) == spans_in([taken])
    assert feed_list.lags(committed.ana)[0].entries == 0
    Feed.objects.update(wanted_at=timezone.now() - timedelta(hours=1))
    assert feed_list.lags(committed.ana) == []


def test_spans_that_have_grown_stale_are_passed_over(committed, web, monkeypatch):
    monkeypatch.setattr(spans, "_STALE", timedelta(0))
    feeder = started()
    succeed(committed)
    feeder.catch_up()
    assert (web.posts, feed_list.lags(committed.ana)[0].entries) == ([], 0)


def test_an_erasure_takes_nothing_from_the_spans_that_are_still_to_send(people):
    store_tables.create()
    run = fail_twice(people)
    whole = spans.between(0, 1000)
    erasure.erase(person=people.ana, thread_id=run.thread_id, reason="asked for")
    assert (spans.between(0, 1000), len(whole)) == (whole, 3)


def test_a_sampler_keeps_or_drops_whole_runs(committed, web, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    feeder = started()
    # That all of these fall on one side has a chance of 1 in 8 million.
    for _ in range(24):
        [review] = rows.waiting(committed.otto)
        lifecycle.cancel_run(person=committed.otto, run_id=review.run_id)
    feeder.catch_up()
    counts = Counter(span.trace_id for span in spans_in(web.posts))
    assert (0 < len(counts) < 24, {*counts.values()}) == (True, {2})


@pytest.mark.parametrize(("given", "name"), [("", "interlock"), ("billing-eu", "billing-eu")])
def test_the_service_has_a_name(committed, web, monkeypatch, given, name):
    monkeypatch.setenv("OTEL_SERVICE_NAME", given)
    feeder = started()
    succeed(committed)
    feeder.catch_up()
    [sent] = resources_in(web.posts)
    assert attributes_of(sent.resource)["service.name"] == name


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", ""),
        ("OTEL_SDK_DISABLED", "TRUE"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("INTERLOCK_TRACES", "false"),
    ],
)
def test_a_variable_switches_them_off(web, monkeypatch, name, value):
    assert traces.are_asked_for()
    monkeypatch.setenv(name, value)
    assert not traces.are_asked_for()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "only as http/protobuf"),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "collector"}, "TRACES_ENDPOINT is not an http"),
        ({"INTERLOCK_TRACES": "true", "OTEL_SDK_DISABLED": "true"}, "ask for no traces"),
    ],
)
def test_variables_that_cannot_work_are_named(web, monkeypatch, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=words):
        traces.are_asked_for()
