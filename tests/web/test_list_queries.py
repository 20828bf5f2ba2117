"""A list makes the same number of queries, however long it is."""

import uuid
from dataclasses import replace

from django.db import connection
from django.db.models.functions import Now
from django.test.utils import CaptureQueriesContext

from interlock.accounts.people import add_person, create_token
from interlock.governance.calls import guard, journal
from interlock.governance.discussions import comments, handovers
from interlock.governance.masks import masking
from interlock.governance.reviews import selections
from interlock.governance.reviews.deciding import decide
from interlock.models import Agent, Message, Review, Run, Schedule, StoreWriter
from interlock.protocol.control import Catalogue
from interlock.protocol.endings import Failed, Paused, Succeeded
from interlock.protocol.states import EffectStatus, Role
from interlock.protocol.wire import Finish, Note, Said
from interlock.runs import lifecycle, stops, transcript, workers
from interlock.runs.schedules import editing, firing
from interlock.runs.store import writing
from tests.support import rows, spending, store_tables
from tests.support.outside import Caller

APPROVE = {"type": "approve"}
HOOK = """[[notify]]
name = "ledger"
webhook = "https://ledger.example/hook"
secret = "INTERLOCK_NOTIFY_SECRET"
"""
LISTS = [
    "GET /",
    "GET /?show=mine",
    "GET /runs",
    "GET /grants?show=all",
    "GET /unknown",
    "GET /blocked",
    "GET /api/v1/blocks",
    "GET /api/v1/runs?outputs=false",
    "GET /runs/{outside}",
    "GET /agents",
    "GET /rules",
    "GET /api/v1/grants",
    "GET /stop",
    "GET /workers",
    "GET /usage",
    "GET /api/v1/usage?by=run",
    "GET /schedules",
    "GET /schedules/{schedule}",
    "GET /decisions?show=all",
    "GET /api/v1/decisions?show=all",
    "GET /audit",
    "GET /oversight",
    "GET /oversight/decisions",
    "GET /notifications",
    "GET /people",
    "GET /people/{person}",
    "GET /account",
    "GET /metrics",
    "GET /runs/bulk?chosen={runs}",
    "GET /results/{cancelled}",
    "GET /reviews/bulk?type=approve&chosen={reviews}",
    "GET /reviews/bulk?type=did_not_happen&chosen={reviews}",
    "GET /results/{decided}",
    *(
        f"GET /api/v1/{name}"
        for name in ("reviews", "effects", "messages", "schedules", "agents", "workers", "stops")
    ),
    "GET /api/v1/schedules/{schedule}/firings",
    "GET /api/v1/audit?limit=1000",
    "GET /api/v1/messages/{message}/rewind",
    "GET /langgraph/threads/{thread}/runs",
    "POST /langgraph/assistants/search",
    "POST /langgraph/runs/crons/search",
    "POST /langgraph/store/items/search",
    "POST /langgraph/store/namespaces",
]


def paused(people, *questions, rule=""):
    rows.set_policy(f'{HOOK}[[rules]]\nname = "two"\ntool = "transfer"\n{rule}' if rule else HOOK)
    attempt, _ = rows.claim(rows.queued(people.otto))
    review = rows.end(attempt, Paused(list(questions))).reviews.first()
    rows.set_policy(HOOK)
    return review


def with_effect(people, status, thread_id=None):
    attempt = rows.running(people.otto, thread_id)
    effect_id = guard.begin(attempt, rows.begin(str(attempt.pk))).effect_id
    journal.finish(attempt, Finish(effect_id=effect_id, status=status, result=("null", b"")))
    return attempt


def add_runs(people):
    first = Message.objects.order_by("created_at").first()
    done = with_effect(people, EffectStatus.SUCCEEDED, first and first.run.thread_id)
    fields = {"key": str(done.pk), "namespace": "", "role": "human", "name": "", "model": ""}
    transcript.note(done, Note([[Said(**fields, text="Hi", is_error=False, tool_calls=[])]]))
    rows.end(done, Succeeded({}))
    rows.end(rows.running(people.otto), Failed("It broke."))
    spending.spend(people.otto, spending.used(str(done.pk)))
    lifecycle.cancel_run(person=people.otto, run_id=rows.queued(people.otto).pk)


def add_reviews(people):
    paused(people, rows.question())
    handed = paused(people, rows.call()).pk
    handovers.hand_over(person=people.rosa, review_id=handed, to="ana")
    comments.add(person=people.rosa, review_id=handed, text="Yours")
    granting = paused(people, rows.call(effect_kind="undeclared"))
    decide(person=people.rosa, review_id=granting.pk, body=APPROVE | {"grant": {}})
    edit = {"type": "edit", "args": {"amount": 1}}
    for body in None, APPROVE, edit, {"type": "reject", "message": "No"}:
        for rule in "", "approvals = 2":
            review = paused(people, rows.call(), rule=rule and f'then = "review"\n{rule}')
            if body:
                decide(person=people.rosa, review_id=review.pk, body=body)
    _, given_up = (rows.end(with_effect(people, EffectStatus.UNKNOWN), Paused([])) for _ in "ab")
    decide(person=people.otto, review_id=given_up.reviews.get().pk, body={"type": "give_up"})


def add_service(people, name):
    """Returns a run that has more calls each time."""
    caller = Caller(people, name)
    lifecycle.cancel_run(person=people.otto, run_id=caller.ask(thread="cancelled").run_id)
    caller.ask(thread="waiting", call_id=None, server="bank", context="Why")
    caller.report(caller.started(thread="lost"), "unknown")
    for number in range(Agent.objects.filter(is_service=True).count()):
        caller.decide(caller.ask(number, f"uncollected {number}"))
        caller.report(caller.started(-1 - number, f"paid {number}"), result="Paid. " * 1000)
    return caller.ask().run_id


def add_agent(people, name):
    agent = replace(rows.catalogue().agents[0], name=name)
    workers.publish([agent])
    rows.set_policy('[tools.transfer]\nmask = ["card"]', name)
    workers.beat(uuid.uuid4(), name=name, catalogue=Catalogue([agent], {}, []), ready=True, slots=1)
    editing.create(person=people.otto, agent=name, settings={"expression": "0 9 * * *"})
    stops.engage(person=people.otto, agent=name)


def add_firings(people):
    editing.create(person=people.otto, agent="billing", settings={"expression": "0 9 * * *"})
    for schedule in Schedule.objects.all():
        Schedule.objects.filter(pk=schedule.pk).update(due_at=Now())
        schedule.refresh_from_db()
        firing.fire(schedule.pk, schedule.due_at)


def add_items(people, name):
    run = rows.queued(people.otto)
    run.masks = {"transfer": ["card"]}
    masking.hide_args(run, "transfer", {"card": f"4242-{name}"})
    for key in "noted", "older":
        writing.put(person=people.otto, namespace=[name], key=key, value={"text": "Hi"})
    StoreWriter.objects.create(prefix=name, key="noted", thread_id=run.thread_id)


def add_one_of_everything(people):
    """Returns what the addresses name."""
    name = uuid.uuid4().hex[:12]
    add_person(name, roles=[Role.REVIEWER], password=None)
    create_token("ana")
    add_agent(people, name)
    add_firings(people)
    add_items(people, name)
    add_runs(people)
    add_reviews(people)
    outside = add_service(people, f"service-{name}")
    runs, reviews = (dict.fromkeys(m.objects.values_list("pk", flat=True)) for m in (Run, Review))
    first = Message.objects.earliest("created_at")
    return {
        "outside": outside,
        "message": first.pk,
        "thread": first.run.thread_id,
        "person": people.ana.pk,
        "schedule": Schedule.objects.filter(agent="billing").earliest("created_at").pk,
        "runs": ",".join(map(str, runs)),
        "reviews": ",".join(map(str, reviews)),
        "cancelled": selections.keep_result(people.ana, "cancel", runs).pk,
        "decided": selections.keep_result(people.ana, "approve", reviews).pk,
    }


def test_each_list_makes_a_fixed_number_of_queries(client, people):
    def count(request, ids):
        method, path = request.format_map(ids).split()
        body = '{"namespace_prefix": []}' if "items" in path else "{}"
        with CaptureQueriesContext(connection) as queries:
            answer = client.generic(method, path, body, "application/json", headers=headers)
        assert answer.status_code == 200, (request, answer.text)
        return len(queries)

    store_tables.create()
    rows.set_policy(HOOK)
    client.force_login(people.ana)
    headers = {"x-api-key": create_token("ana")}
    ids = add_one_of_everything(people)
    # The first request also fills caches.
    short = [{request: count(request, ids) for request in LISTS} for _ in range(2)][-1]
    for _ in range(2):
        ids = add_one_of_everything(people)
    # A run's page has a cache of its own.
    count("GET /runs/{outside}", ids)
    assert {request: count(request, ids) for request in LISTS} == short


def test_a_selected_card_is_warned_of_its_own_thread_only(client, people):
    def card(thread_id=None):
        return rows.end(rows.running(people.otto, thread_id), Paused([rows.call()])).reviews.get()

    rejected = card()
    decide(person=people.rosa, review_id=rejected.pk, body={"type": "reject", "message": "Too big"})
    rows.end(rows.claim(rejected.run)[0], Succeeded({}))
    again, elsewhere = card(rejected.run.thread_id), card()
    client.force_login(people.rosa)
    page = client.get(f"/reviews/bulk?type=approve&chosen={again.pk},{elsewhere.pk}").text
    of_again, of_elsewhere = page.split(f'name="chosen" value="{elsewhere.pk}"')
    assert "was rejected by rosa: Too big" in of_again
    assert "was rejected" not in of_elsewhere
