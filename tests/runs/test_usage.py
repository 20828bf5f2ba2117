"""Tokens and money on the pages, in the API and in the metrics."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from django.db.models import F
from django.utils.html import strip_tags

from interlock.accounts.people import create_token
from interlock.models import HourUsage, RunUsage
from interlock.protocol.endings import Succeeded
from interlock.runs import retention, usage
from tests.support import rows, store_tables
from tests.support.spending import PRICES, Executor, spend, used

HOSTILE = '<img src=x onerror="alert(1)">\0'


@pytest.fixture
def get(client, people):
    rows.set_policy(PRICES)
    client.force_login(people.aldo)
    headers = {"x-api-key": create_token("aldo")}
    return lambda path, **query: client.get(path, query or None, headers=headers)


def table(page, name):
    """The text of each cell, by row."""
    body = re.search(rf'id="{name}".*?<tbody>(.*?)</tbody>', page, re.DOTALL)[1]
    cells = (re.findall("<td.*?</td>", row, re.DOTALL) for row in body.split("</tr>")[:-1])
    return [[strip_tags(cell).strip() for cell in row] for row in cells]


def counters(get):
    lines = get("/metrics").text.splitlines()
    return dict(line.rsplit(" ", 1) for line in lines if re.match(r"interlock_\w+_total", line))


def test_the_page_says_what_is_unpriced_and_why(get, people):
    priced = spend(people.otto, used(cached_tokens=500), used())
    mixed = spend(people.otto, used("small"), used("small", is_estimate=True))
    unpriced = spend(people.otto, used("other"))
    page = get("/usage").text
    assert table(page, "by-agent") == [
        ["billing", "5,000", "500", "500", "5,500", "0.0078 USD + unpriced"]
    ]
    large, small, other = table(page, "by-model")
    assert large == ["large", "2,000", "500", "200", "2,200", "0.0077 USD"]
    assert (small[-1], other[-1]) == ("0.0001 USD + unpriced", "unpriced")
    assert "reported no usage" in small[0]
    assert "had no price" in other[0]
    costs = ["0.0077 USD", "0.0001 USD + unpriced", "unpriced"]
    assert [row[-1] for row in table(page, "by-run")] == costs
    assert {row[-3] for row in table(get("/runs").text, "runs")} == set(costs)
    for run, cost in zip([priced, mixed, unpriced], costs, strict=True):
        assert re.search(
            rf'id="run-usage".*?\s*.*>\s*{re.escape(cost)}<', get(f"/runs/{run.pk}").text
        )
    only_other = get("/usage", model="other").text
    assert (table(only_other, "by-agent")[0][-1], "USD" in only_other) == ("unpriced", False)


@pytest.mark.parametrize(
    ("period", "tokens"), [("24h", 1), ("7d", 11), ("30d", 111), ("90d", 1111), ("12m", 11111)]
)
def test_a_period_takes_in_only_its_own_hours(get, people, period, tokens):
    assert "No tokens in the last" in get("/usage", period=period).text
    for power, days in enumerate([0, 3, 20, 60, 200, 400]):
        run = spend(people.otto, used(read=10**power, written=0))
        RunUsage.objects.filter(run=run).update(hour=F("hour") - timedelta(days))
    page = get("/usage", period=period).text
    assert table(page, "by-agent")[0][-2] == f"{tokens:,}"
    assert sum(int(row[-2].replace(",", "")) for row in table(page, "by-time")) == tokens


def test_days_begin_in_the_readers_time_zone(get, people):
    spend(people.otto, used())
    evening = datetime.now(UTC).replace(hour=20, minute=0, second=0, microsecond=0) - timedelta(3)
    RunUsage.objects.update(hour=evening)
    people.aldo.time_zone = "Asia/Tokyo"
    people.aldo.save()
    tomorrow = evening + timedelta(1)
    assert table(get("/usage").text, "by-time")[0][0] == f"{tomorrow.day} {tomorrow:%b}"
    assert get("/api/v1/usage", by="day").json()["items"][0]["day"] == f"{evening:%F}"


def test_the_api_groups_filters_and_pages(get, people):
    first = spend(people.otto, used(), used("other"))
    RunUsage.objects.update(hour=datetime(2020, 1, 2, 3, tzinfo=UTC))
    rows.set_policy(PRICES.replace("USD", "EUR"))
    second = spend(people.otto, used(), used("small", 1, 0))

    def listed(*fields, **query):
        found = get("/api/v1/usage", **query).json()
        return [tuple(item[name] for name in fields) for item in found["items"]]

    assert listed("agent", "model", "cost", "unpriced_tokens") == [
        ("billing", "large", {"EUR": "0.0045", "USD": "0.0045"}, 0),
        ("billing", "other", None, 1100),
        ("billing", "small", {"EUR": "0.0000001"}, 0),
    ]
    assert listed("month", "hour", "tokens", by=["month", "hour"], until="2020-01-02T04:00") == [
        ("2020-01-01", "2020-01-02T03:00:00Z", 2200)
    ]
    assert listed("run", by="run", since="2020-01-02T04:00+00:00") == [(str(second.pk),)]
    assert listed("model", by="model", run=first.pk, model="other") == [("other",)]
    page = get("/api/v1/usage", limit=2).json()
    assert (page["total"]["input_tokens"], page["total"]["output_tokens"]) == (3001, 300)
    assert listed("model", limit=2, cursor=page["next_cursor"]) == [("small",)]
    run = get(f"/api/v1/runs/{first.pk}").json()
    assert (run["cost"], run["unpriced_tokens"]) == ({"USD": "0.0045"}, 1100)
    by_model = get(f"/api/v1/runs/{first.pk}/usage").json()["items"]
    assert [item["model"] for item in by_model] == ["large", "other"]


@pytest.mark.parametrize(
    "query", ["by=colour", "since=soon", "cursor=-1", "limit=0", "run=1", "by=day&by=x"]
)
def test_a_bad_query_is_refused(get, query):
    assert get(f"/api/v1/usage?{query}").status_code == 422
    assert get("/usage?period=ever").status_code == 422


def test_a_models_name_stays_text(get, people):
    run = spend(people.otto, used(HOSTILE))
    for path in "/usage", f"/runs/{run.pk}":
        assert ("<img src=x" in (page := get(path).text), "&lt;img src=x" in page) == (False, True)
    assert len(get("/api/v1/usage", model=HOSTILE).json()["items"]) == 1
    assert any('onerror=\\"alert(1)\\"' in series for series in counters(get))


def test_counters_stay_as_they_are_when_hours_are_summed_and_threads_are_pruned(get, people):
    store_tables.create()
    for hours in 0, 1, 5, 5, 24 * 30:
        executor = Executor(rows.running(people.otto))
        run = executor.calls(used(cached_tokens=500), used("other"))
        RunUsage.objects.filter(run=run).update(hour=F("hour") - timedelta(hours=hours))
        rows.end(executor.attempt, Succeeded({}))
    before = counters(get)
    assert {name: value for name, value in before.items() if "cost" in name} == {
        'interlock_cost_total{agent="billing",currency="USD",model="large"}': "0.01575"
    }
    output = 'interlock_tokens_total{agent="billing",direction="output",model="large"}'
    unpriced = 'interlock_unpriced_tokens_total{agent="billing",model="other"}'
    assert (before[output], before[unpriced]) == ("500.0", "5500.0")
    for summed in 2, 4, 4:
        usage.sum_past_hours()
        assert (HourUsage.objects.count(), counters(get)) == (summed, before)
    retention.forget_conversation(run.thread_id)
    assert counters(get) == before
    assert len(get("/api/v1/usage", by="run").json()["items"]) == 5
