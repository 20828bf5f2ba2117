import pytest

from interlock.models import Agent, AuditEntry, Schedule
from interlock.runs.schedules import editing
from tests.support import files, rows

CARD = "4242987612345555"


@pytest.fixture(autouse=True)
def author(client, people):
    client.force_login(people.quinn)


def scheduled(person, **settings):
    settings = {"expression": "0 9 * * *", "input": rows.INPUT} | settings
    return editing.create(person=person, agent="billing", settings=settings)


def opened(client, schedule):
    """The page of its form, and what sends that form with some fields changed."""
    path = f"/schedules/{schedule.pk}/edit"
    page = client.get(path)
    input = page.context["input"]
    fields = {"schedule": schedule.expression, "shown": page.context["shown"]}
    fields |= {"input": input["text"], "kind": input["kind"]}

    def save(**typed):
        answer = client.post(path, fields | typed, headers={"HX-Request": "true"})
        schedule.refresh_from_db()
        return answer

    return page, save


@pytest.mark.parametrize(
    "input", [rows.INPUT, {"city": "Malmö", "days": [1]}, files.message(files.block(files.PDF))]
)
def test_a_change_of_the_time_keeps_the_input_and_the_context(client, people, input):
    schedule = scheduled(people.quinn, input=input, context={"key": "sk-1"})
    page, save = opened(client, schedule)
    save(schedule="30 7 * * *")
    assert (schedule.due_at.hour, schedule.input, schedule.context) == (7, input, {"key": "sk-1"})
    assert AuditEntry.objects.get(action="schedule.changed").detail["changed"] == ["schedule"]
    assert "sk-1" not in page.text


def test_an_input_that_may_be_masked_is_not_shown_and_can_be_replaced(client, people):
    Agent.objects.update(masks={"transfer": ["card"]})
    schedule = scheduled(people.quinn, input={"card": CARD})
    page, save = opened(client, schedule)
    assert CARD not in page.text
    save(input="Pay the invoice")
    assert schedule.input == rows.INPUT


def test_an_old_form_undoes_no_later_change(client, people):
    schedule = scheduled(people.quinn)
    _, save = opened(client, schedule)
    editing.change(person=people.quinn, schedule_id=schedule.pk, settings={"input": {"n": 1}})
    assert (save(name="Daily").status_code, schedule.input) == (409, {"n": 1})


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ({"schedule": "0 25 * * *"}, "Cron expression: Bad hour"),
        ({"timezone": "Mars"}, "Time zone: This is not a time zone"),
        ({"kind": "json"}, "Input: This is not valid JSON"),
        ({"context": "[]"}, "Context: This must be a JSON object"),
    ],
)
def test_a_refusal_names_the_field_as_the_form_does(client, people, typed, words):
    _, save = opened(client, scheduled(people.quinn))
    assert save(**typed).text.startswith(words)


def test_an_agent_whose_start_form_takes_a_message_can_be_scheduled_with_one(client):
    schemas = {"input": {"properties": {"messages": {"type": "array"}}}}
    Agent.objects.update(takes_messages=False, schemas=schemas)
    posted = {"agent": "billing", "schedule": "0 9 * * *", "input": "Pay the invoice"}
    client.post("/schedules/new", posted)
    assert Schedule.objects.get().input == rows.INPUT
