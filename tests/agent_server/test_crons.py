import uuid
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import httpx
import pytest

from tests.support.console import Run, eventually

# It is never due by itself while the tests run.
RARELY = "0 0 * 2 MON#5"


def fired(console, schedule_id):
    """Makes it due now, and returns the run that a worker then starts."""
    console.sql("UPDATE interlock_schedule SET due_at = now() WHERE id = %s", schedule_id)
    [firing] = eventually(lambda: console.api("GET", f"schedules/{schedule_id}/firings")["items"])
    run = console.api("GET", f"runs/{firing['run_id']}")
    return Run(console, run["id"], run["thread_id"])


def test_a_cron_starts_a_run_whose_calls_are_reviewed(console, sdk_as, thread, payment, bench):
    sdk = sdk_as("otto")
    cron = sdk.crons.create_for_thread(thread, "per_call", schedule=RARELY, input=payment)
    run = fired(console, cron["cron_id"])
    run.card()
    sdk.crons.delete(cron["cron_id"])
    assert bench.read() == []
    run.decide("approve")
    assert (run.ending(), run["requester"], run.thread_id) == ("succeeded", "otto", thread)
    assert len(bench.read()) == 1
    assert sdk.runs.get(thread, run.id)["metadata"]["cron_id"] == cron["cron_id"]


def test_crons_are_found_counted_and_changed(sdk, sdk_as):
    mine, tag = sdk_as("quinn"), {"batch": uuid.uuid4().hex}
    end = datetime(2999, 1, 1, tzinfo=UTC)
    zone = ZoneInfo("Asia/Tokyo")
    own = mine.crons.create("open", schedule=RARELY, metadata=tag, timezone=zone, end_time=end)
    other = sdk.crons.create("per_call", schedule=RARELY, metadata=tag, enabled=False)
    assert datetime.fromisoformat(own["next_run_date"]).astimezone(zone).hour == 0
    assert (own["user_id"], other["next_run_date"]) == ("quinn", None)

    def found(client, **filters):
        return [each["cron_id"] for each in client.crons.search(metadata=tag, **filters)]

    assert found(sdk, sort_by="created_at", sort_order="asc") == [own["cron_id"], other["cron_id"]]
    assert found(mine) == found(sdk, enabled=True) == [own["cron_id"]]
    assert found(sdk, assistant_id=other["assistant_id"]) == [other["cron_id"]]
    assert (sdk.crons.count(metadata=tag), mine.crons.count(metadata=tag)) == (2, 1)

    changed = mine.crons.update(own["cron_id"], input={"n": 1}, enabled=False)
    assert (changed["payload"]["input"], changed["enabled"]) == ({"n": 1}, False)
    assert (changed["timezone"], changed["end_time"]) == ("Asia/Tokyo", end.isoformat())
    assert mine.crons.update(own["cron_id"], end_time=None)["end_time"] is None
    for cron in (own, other):
        sdk.crons.delete(cron["cron_id"])
    assert found(sdk) == []


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({"schedule": "every day"}, "schedule"),
        ({"timezone": "Mars/Olympus"}, "timezone"),
        ({"webhook": "/hook"}, "webhook"),
        ({"multitask_strategy": "rollback"}, "multitask_strategy"),
        ({"config": {"configurable": {"checkpoint_id": "1"}}}, "config.configurable.checkpoint_id"),
        ({"input": {"text": "a\0b"}}, "input"),
    ],
)
def test_a_cron_that_could_not_be_kept_is_refused(sdk, given, field):
    with pytest.raises(httpx.HTTPStatusError) as refusal:
        sdk.crons.create("open", **{"schedule": RARELY} | given)
    answer = refusal.value.response
    assert (answer.status_code, list(answer.json()["fields"])) == (422, [field])


def test_the_rest_api_keeps_a_schedule_too(console, bench):
    body = {"agent": "open", "schedule": RARELY, "input": bench.plan(), "name": "Leap day"}
    made = console.api("POST", "schedules", "quinn", 201, json=body)
    path = f"schedules/{made['id']}"
    assert (made["author"], made["status"], made["overlap"]) == ("quinn", "active", "skip")
    assert fired(console, made["id"]).ending() == "succeeded"
    changed = console.api("PATCH", path, "quinn", json={"overlap": "replace", "enabled": False})
    assert changed == made | {
        "overlap": "replace",
        "enabled": False,
        "status": "paused",
        "paused_by": "quinn",
        "next_firing": None,
    }
    assert changed in console.api("GET", "schedules", params={"enabled": False})["items"]
    headers = {"x-api-key": console.tokens["quinn"]}
    assert console.http.delete(f"/api/v1/{path}", headers=headers).status_code == 204
    console.api("GET", path, status=404)
