"""Every route and every page of the websocket, with every role. A new one needs a row here."""

import re
from types import SimpleNamespace

import httpx
import pytest
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve
from websockets.exceptions import ConnectionClosed

from interlock.accounts.people import create_token
from interlock.accounts.services import add_service
from interlock.governance.calls import guard, journal
from interlock.models import AuditEntry, Grant
from interlock.protocol.endings import Paused, Succeeded
from interlock.protocol.states import EffectStatus
from interlock.protocol.wire import Finish, Note, Said, Step
from interlock.runs import lifecycle, transcript
from interlock.runs.schedules import editing
from interlock.web.live import pushing
from tests.support import rows, store_tables
from tests.support.console import PASSWORD
from tests.support.outside import Caller
from tests.support.sockets import post, socket

# The admin, operator, reviewer, requester and auditor, and a stranger. The runs are the operator's.
ADMIN = {"ana"}
OPERATORS, REVIEWERS, AUDITORS = ({"ana", name} for name in ("otto", "rosa", "aldo"))
STARTERS = OPERATORS | {"quinn"}
READERS = OPERATORS | REVIEWERS | AUDITORS
MEMBERS = READERS | STARTERS
ANYONE = MEMBERS | {None}

START = {"agent": "billing", "input": rows.INPUT}
RUN = {"assistant_id": "billing", "input": rows.INPUT}
CRON = {"schedule": "0 9 * * *"}
ITEM = {"namespace": ["notes"], "key": "first"}
APPROVE = {"type": "approve"}
RESUME = {"assistant_id": "billing", "command": {"resume": {"0" * 32: APPROVE}}}
PASSWORDS = {"old": PASSWORD, "new": "another-long-one-9", "again": "another-long-one-9"}
THREAD, LEG = "/langgraph/threads/{thread}", "/langgraph/threads/{thread}/runs/{run}"

# The request, who may make it, its body, and its status where that is not a success.
TABLE = [
    ("GET /", MEMBERS),
    ("GET /?review={review}", READERS),
    ("POST /reviews/{review}/decision", REVIEWERS, APPROVE),
    ("POST /reviews/{lost}/decision", OPERATORS, {"type": "give_up"}),
    ("POST /reviews/{review}/diff", READERS),
    ("POST /reviews/{review}/shown", READERS, {}, 422),
    ("POST /reviews/{review}/comments", REVIEWERS | OPERATORS, {"text": "Why?"}),
    ("GET /reviews/{review}/colleagues", REVIEWERS | OPERATORS),
    ("POST /reviews/{review}/handover", REVIEWERS | OPERATORS, {"to": "remy"}),
    ("POST /reviews/bulk", REVIEWERS | STARTERS, APPROVE),
    ("GET /reviews/bulk?type=approve", REVIEWERS | STARTERS),
    ("POST /runs/bulk", STARTERS),
    ("GET /runs/bulk", STARTERS),
    # These are nobody's. test_bulk.py shows that only their owner finds them.
    ("GET /results/{run}", MEMBERS, {}, 404),
    ("GET /stop", OPERATORS),
    ("POST /stop", OPERATORS, {"agent": "broken"}),
    ("POST /stop/release", OPERATORS, {"agent": "broken"}),
    ("GET /usage", OPERATORS | AUDITORS),
    ("GET /workers", OPERATORS | AUDITORS),
    ("GET /runs", MEMBERS),
    ("GET /runs/{run}", READERS),
    ("POST /runs/{run}/cancel", OPERATORS),
    ("GET /runs/{run}/attachments/none", READERS, {}, 404),
    ("GET /runs/{done}/messages/{message}", READERS),
    ("GET /runs/{run}/texts/input", READERS),
    ("GET /runs/{run}/steps", READERS),
    ("GET /runs/{run}/conversation", READERS),
    ("GET /threads/{thread}", READERS),
    ("GET /threads/{idle}/erase", ADMIN),
    ("POST /threads/{idle}/erase", ADMIN, {"reason": "Asked for", "is_sure": "on"}),
    ("POST /threads/{idle}/hold", ADMIN, {"reason": "Case 7"}),
    ("POST /threads/{idle}/release", ADMIN, {"reason": "Closed"}, 409),
    ("POST /api/v1/threads/{idle}/erase", ADMIN, {"reason": "Asked for"}),
    ("POST /api/v1/threads/{idle}/hold", ADMIN, {"reason": "Case 7"}),
    ("POST /api/v1/threads/{idle}/release", ADMIN, {"reason": "Closed"}, 409),
    ("GET /api/v1/holds", AUDITORS),
    ("GET /blocked", READERS),
    ("POST /threads/{blocked}/unblock", OPERATORS),
    ("GET /api/v1/blocks", READERS),
    ("POST /api/v1/threads/{blocked}/unblock", OPERATORS),
    ("GET /reviews/{question}/texts/question", READERS),
    ("GET /messages/{message}/rewind", OPERATORS),
    ("POST /messages/{message}/rewind", OPERATORS),
    ("GET /effects/{effect}/compensate", OPERATORS),
    ("POST /effects/{effect}/compensate", OPERATORS),
    ("GET /grants", MEMBERS),
    ("POST /grants/{grant}/revoke", REVIEWERS | OPERATORS),
    ("GET /unknown", OPERATORS),
    ("POST /unknown", OPERATORS, {"effect": "{unknown}", "tries": "1", "type": "happened"}),
    ("GET /rules", READERS),
    ("GET /rules/draft", READERS),
    ("POST /rules/draft", READERS, {"text": ""}),
    ("GET /rules/versions/999999", READERS, {}, 404),
    ("GET /agents", MEMBERS),
    ("POST /agents/start", STARTERS, {"agent": "billing", "message": "Hello"}),
    ("GET /agents/billing/contract", MEMBERS),
    ("GET /schedules", MEMBERS),
    ("GET /schedules/new", STARTERS),
    ("POST /schedules/new", STARTERS, CRON | {"agent": "billing", "input": "Hello"}),
    ("GET /schedules/{schedule}", READERS),
    *((f"POST /schedules/{{schedule}}/{act}", OPERATORS) for act in ("pause", "resume", "delete")),
    ("GET /schedules/{schedule}/edit", {"otto"}),
    ("POST /schedules/{schedule}/edit", {"otto"}, CRON),
    ("GET /schedules/{schedule}/delete", OPERATORS),
    ("GET /decisions", AUDITORS),
    ("GET /audit", AUDITORS),
    ("GET /audit/1", AUDITORS),
    ("POST /audit/verify", AUDITORS),
    ("POST /audit/export", AUDITORS, {"format": "csv"}),
    ("GET /oversight", AUDITORS),
    ("GET /oversight/decisions", AUDITORS),
    ("GET /oversight/unseen", AUDITORS),
    ("POST /oversight/export", AUDITORS),
    ("GET /notifications", ADMIN),
    ("POST /notifications/retry", ADMIN, {}, 409),
    ("POST /notifications/dismiss", ADMIN, {}, 409),
    ("GET /people", ADMIN),
    ("POST /people", ADMIN, {"name": "new", "role": "admin"}),
    ("GET /people/{person}", ADMIN),
    ("POST /people/{person}", ADMIN, {"role": "admin"}),
    ("POST /services", ADMIN, {"name": "ledger"}),
    ("GET /services/{service}", ADMIN),
    ("POST /services/{service}", ADMIN, {"change": "deactivate"}),
    ("POST /services/{service}/tokens", ADMIN, {"expires": "30d"}),
    ("GET /account", MEMBERS),
    ("POST /account/password", MEMBERS, PASSWORDS),
    ("POST /account/time-zone", MEMBERS, {"time_zone": "Europe/Oslo"}),
    ("GET /account/totp", MEMBERS),
    ("POST /account/totp", MEMBERS, {"password": PASSWORD, "code": "1"}, 422),
    ("POST /account/totp/off", MEMBERS, {"password": "wrong"}, 422),
    ("GET /account/totp/off", MEMBERS),
    ("GET /account/passkeys/new", MEMBERS),
    ("POST /account/passkeys/new", MEMBERS, {"password": PASSWORD}, 422),
    ("GET /account/passkeys/1/remove", MEMBERS),
    ("POST /account/passkeys/1/remove", MEMBERS, {"password": PASSWORD}, 409),
    ("GET /account/recovery-codes", MEMBERS),
    ("GET /account/recovery-codes/new", MEMBERS),
    ("POST /account/recovery-codes/new", MEMBERS, {"password": PASSWORD}, 422),
    ("POST /account/tokens", MEMBERS),
    ("POST /tokens/{token}/revoke", OPERATORS),
    ("GET /accounts/login/", ANYONE),
    ("POST /accounts/login/", ANYONE),
    # Only for a session that has just given its password.
    ("GET /accounts/login/code/", ANYONE, {}, 401),
    ("POST /accounts/login/code/", ANYONE, {}, 401),
    ("POST /accounts/oidc/login/", ANYONE, {}, 404),
    ("GET /accounts/oidc/callback/", ANYONE, {}, 404),
    ("GET /accounts/logout/", ANYONE),
    ("POST /accounts/logout/", ANYONE),
    ("GET /accounts/inactive/", ANYONE),
    ("GET /healthz", ANYONE),
    ("GET /readyz", ANYONE),
    ("GET /metrics", OPERATORS | AUDITORS),
    ("GET /api/v1/", ANYONE, {}, 404),
    ("GET /api/v1/docs", ANYONE),
    ("GET /api/v1/openapi.json", ANYONE),
    ("GET /api/v1/runs", MEMBERS),
    ("POST /api/v1/runs", STARTERS, START),
    ("GET /api/v1/usage", OPERATORS | AUDITORS),
    ("GET /api/v1/runs/{run}/usage", READERS),
    ("GET /api/v1/runs/{run}", READERS),
    ("POST /api/v1/runs/{run}/cancel", OPERATORS),
    ("POST /api/v1/cancels", OPERATORS, {"run_ids": ["{run}"]}),
    ("GET /api/v1/reviews", MEMBERS),
    ("GET /api/v1/reviews/{review}", READERS),
    ("POST /api/v1/reviews/{review}/decision", REVIEWERS, APPROVE),
    ("POST /api/v1/reviews/{lost}/decision", OPERATORS, {"type": "give_up"}),
    (
        "POST /api/v1/reviews/{question}/decision",
        REVIEWERS | OPERATORS,
        {"type": "respond", "value": 1},
    ),
    ("GET /api/v1/reviews/{review}/preview", READERS),
    ("GET /api/v1/reviews/{review}/comments", READERS),
    ("POST /api/v1/reviews/{review}/comments", REVIEWERS | OPERATORS, {"text": "Why?"}),
    ("GET /api/v1/reviews/{review}/deciders", REVIEWERS | OPERATORS),
    ("POST /api/v1/reviews/{review}/handover", REVIEWERS | OPERATORS, {"to": "remy"}),
    ("POST /api/v1/decisions", REVIEWERS, APPROVE | {"review_ids": ["{review}"]}),
    # Only for services: see tests/api/test_calls.py.
    ("POST /api/v1/calls", set()),
    ("POST /api/v1/calls/{run}/outcome", set()),
    ("GET /api/v1/effects", MEMBERS),
    ("POST /api/v1/effects/{unknown}/settle", OPERATORS, {"type": "happened"}),
    ("POST /api/v1/effects/{effect}/compensate", OPERATORS),
    ("GET /api/v1/messages", MEMBERS),
    ("GET /api/v1/messages/{message}/rewind", OPERATORS),
    ("POST /api/v1/messages/{message}/rewind", OPERATORS),
    ("GET /api/v1/schedules", MEMBERS),
    ("POST /api/v1/schedules", STARTERS, START | CRON),
    ("GET /api/v1/schedules/{schedule}", READERS),
    ("PATCH /api/v1/schedules/{schedule}", OPERATORS, {"enabled": False}),
    ("DELETE /api/v1/schedules/{schedule}", OPERATORS),
    ("GET /api/v1/schedules/{schedule}/firings", READERS),
    ("GET /api/v1/agents", MEMBERS),
    ("GET /api/v1/workers", OPERATORS | AUDITORS),
    ("GET /api/v1/policy", READERS),
    ("GET /api/v1/grants", MEMBERS),
    # test_grants.py shows who may revoke one that exists.
    ("POST /api/v1/grants/{run}/revoke", MEMBERS, {}, 404),
    ("GET /api/v1/stops", MEMBERS),
    ("POST /api/v1/stops", OPERATORS, {"agent": "broken"}),
    ("POST /api/v1/stops/release", OPERATORS, {"agent": "broken"}),
    ("GET /api/v1/decisions", AUDITORS),
    ("GET /api/v1/decisions/export", AUDITORS),
    ("GET /api/v1/audit", AUDITORS),
    ("GET /api/v1/audit/1/evidence", AUDITORS),
    ("POST /api/v1/audit/verify", AUDITORS),
    ("GET /api/v1/audit/export", AUDITORS),
    ("GET /langgraph/info", MEMBERS),
    ("POST /langgraph/assistants/search", MEMBERS),
    ("GET /langgraph/assistants/billing", MEMBERS),
    ("POST /langgraph/assistants/count", MEMBERS),
    *((f"GET /langgraph/assistants/billing/{part}", MEMBERS) for part in ("schemas", "subgraphs")),
    # It has no drawing.
    ("GET /langgraph/assistants/billing/graph", MEMBERS, {}, 409),
    ("GET /langgraph/assistants/billing/subgraphs/none", MEMBERS, {}, 404),
    ("POST /langgraph/threads", STARTERS),
    ("POST /langgraph/threads/search", MEMBERS),
    ("POST /langgraph/threads/count", MEMBERS),
    (f"GET {THREAD}", READERS),
    (f"PATCH {THREAD}", OPERATORS, {"metadata": {"name": "Rent"}}),
    ("DELETE /langgraph/threads/{idle}", OPERATORS),
    (f"POST {THREAD}/history", READERS),
    (f"GET {THREAD}/state", READERS),
    (f"POST {THREAD}/state", OPERATORS, {"as_node": "__end__"}),
    (f"POST {THREAD}/state/checkpoint", READERS),
    (f"GET {THREAD}/state/first", READERS),
    (f"GET {THREAD}/runs", READERS),
    *((f"POST {THREAD}/runs{how}", REVIEWERS, RESUME) for how in ("", "/wait", "/stream")),
    *(
        (f"POST /langgraph/threads/{{idle}}/runs{how}", OPERATORS, RUN)
        for how in ("", "/wait", "/stream")
    ),
    *((f"POST /langgraph/runs{how}", STARTERS, RUN) for how in ("", "/wait", "/stream")),
    *((f"GET {LEG}{how}", READERS) for how in ("", "/join", "/stream")),
    (f"POST {LEG}/cancel", OPERATORS),
    ("POST /langgraph/runs/crons", STARTERS, RUN | CRON),
    (f"POST {THREAD}/runs/crons", OPERATORS, RUN | CRON),
    *((f"POST /langgraph/runs/crons/{how}", MEMBERS) for how in ("search", "count")),
    ("GET /langgraph/runs/crons/{schedule}", READERS),
    ("PATCH /langgraph/runs/crons/{schedule}", OPERATORS, {"enabled": False}),
    ("DELETE /langgraph/runs/crons/{schedule}", OPERATORS),
    ("PUT /langgraph/store/items", OPERATORS, ITEM | {"value": {}}),
    ("GET /langgraph/store/items?namespace=notes&key=first", READERS),
    ("DELETE /langgraph/store/items", OPERATORS, ITEM),
    ("POST /langgraph/store/items/search", READERS, {"namespace_prefix": ["notes"]}),
    ("POST /langgraph/store/namespaces", MEMBERS),
    ("GET /langgraph/anything/else", MEMBERS, {}, 404),
]
PAGES = {
    "inbox": MEMBERS,
    "runs": MEMBERS,
    "run": READERS,
    "blocked": READERS,
    "conversation": READERS,
    "schedules": MEMBERS,
    "schedule": READERS,
    "grants": MEMBERS,
    "unknown": OPERATORS,
    "workers": OPERATORS | AUDITORS,
    "notifications": ADMIN,
    "verifying": AUDITORS,
}


@pytest.fixture
def ids(people):
    def effect(attempt, status):
        effect_id = guard.begin(attempt, rows.begin()).effect_id
        journal.finish(attempt, Finish(effect_id=effect_id, status=status, result=("null", b"")))
        return effect_id

    done, lost, asking = (rows.running(people.otto) for _ in range(3))
    fields = {"key": "m", "namespace": "", "role": "human", "name": "", "model": ""}
    transcript.note(done, Note([[Said(**fields, text="Hi", is_error=False, tool_calls=[])]]))
    step = Step(checkpoint_id="first", source="loop", number=0, tasks=[], state={})
    transcript.note(asking, Note([step]))
    paid, unknown = effect(done, EffectStatus.SUCCEEDED), effect(lost, EffectStatus.UNKNOWN)
    run = rows.end(asking, Paused([rows.call(interrupt_id="0" * 32), rows.question()]))
    create_token("otto")
    store_tables.create()
    given = {"tool": "ship", "pinned": [], "granter": people.rosa, "expires_at": run.created_at}
    daily = {"expression": "0 9 * * *"}
    blocked = lifecycle.cancel_run(person=people.otto, run_id=Caller(people).ask().run_id)
    return {
        "blocked": blocked.thread_id,
        "idle": rows.end(done, Succeeded({})).thread_id,
        "done": done.run_id,
        "message": done.run.messages.get().pk,
        "effect": paid,
        "unknown": unknown,
        "lost": rows.end(lost, Paused([])).reviews.get().pk,
        "run": run.pk,
        "thread": run.thread_id,
        "review": run.reviews.get(kind="tool_call").pk,
        "question": run.reviews.get(kind="question").pk,
        "schedule": editing.create(person=people.otto, agent="billing", settings=daily).pk,
        "grant": Grant.objects.create(run=run, review=run.reviews.first(), **given).pk,
        "person": people.remy.pk,
        "service": add_service("payroll").pk,
        "token": people.otto.tokens.get().pk,
    }


def filled(value, ids):
    if isinstance(value, dict):
        return {key: filled(item, ids) for key, item in value.items()}
    if isinstance(value, list):
        return [filled(item, ids) for item in value]
    return value.format_map(ids) if isinstance(value, str) else value


def send(people, who, method, path, body):
    """Its status, with a request to sign in as 401, and whether it wrote to the audit trail."""
    client, has_tokens = Client(), path.startswith(("/api/", "/langgraph/", "/metrics"))
    with transaction.atomic():
        options = {"content_type": "application/json"} if has_tokens and method != "GET" else {}
        if who and has_tokens:
            options["headers"] = {"x-api-key": create_token(who)}
        elif who:
            client.force_login(getattr(people, who))
        before = AuditEntry.objects.count()
        answer = getattr(client, method.lower())(path, body or ({} if options else None), **options)
        wrote = AuditEntry.objects.count() != before
        transaction.set_rollback(True)
    status = answer.status_code
    if answer.get("Location", "").startswith("/accounts/login/") and "logout" not in path:
        status = 401
    elif status == 200 and method == "POST" and path.endswith(("/cancels", "/decisions")):
        status = answer.json()["items"][0]["status"]
    return SimpleNamespace(status=status, wrote=wrote)


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row[0])
def test_a_route_is_open_to_just_its_roles(people, ids, row):
    request, allowed, body, status = (*row, {}, None)[:3] + (row[3:] or (None,))
    method, path = filled(request, ids).split()
    for who in ANYONE:
        answer = send(people, who, method, path, filled(body, ids))
        if who in allowed:
            assert answer.status == status or (not status and answer.status < 400), who
        else:
            assert (answer.status, answer.wrote) == (403 if who else 401, False), who


def test_a_service_is_refused_by_every_route_that_takes_a_persons_token(people, ids):
    for request, allowed, *more in TABLE:
        method, path = filled(request, ids).split()
        if path.startswith(("/api/", "/langgraph/", "/metrics")) and "ana" in allowed:
            answer = send(people, "payroll", method, path, filled((*more, {})[0], ids))
            assert None in allowed or (answer.status, answer.wrote) == (403, False), request


def routes(patterns, prefix=""):
    for each in patterns:
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, prefix + str(each.pattern))
        else:
            yield prefix + str(each.pattern)


def test_every_route_and_method_has_a_row(people, ids):
    rows_of = {}
    for request, *_ in TABLE:
        method, path = filled(request, ids).partition("?")[0].split()
        rows_of.setdefault(resolve(path).route, (path, set()))[1].add(method)
    assert set(routes(get_resolver().url_patterns)) == set(rows_of)
    unlisted = [
        (method, route)
        for route, (path, methods) in rows_of.items()
        for method in {"GET", "POST", "PUT", "PATCH", "DELETE"} - methods
        if not re.match("accounts/|api/v1/(docs|openapi)", route)
        and send(people, "ana", method, path, {}).status not in (404, 405)
    ]
    assert (unlisted, {*PAGES, "results"}) == ([], set(pushing.PAGES))


@pytest.mark.parametrize("who", sorted(ANYONE, key=str))
def test_each_page_of_the_websocket_is_open_to_just_its_roles(console, bench, who):
    def first_word(page):
        named = f"run={run.id}&thread={run['thread_id']}&schedule={schedule['id']}"
        with socket(console, session, f"page={page}&{named}") as connection:
            try:
                return 'id="live"' in connection.recv(20)
            except ConnectionClosed as closed:
                return closed.rcvd.code

    run = console.start("open", bench.plan())
    paused = CRON | {"agent": "open", "input": {}, "enabled": False}
    schedule = console.api("POST", "schedules", "otto", json=paused)
    with httpx.Client(base_url=console.url, trust_env=False) as session:
        if who:
            post(session, "/accounts/login/", login=who, password=PASSWORD)
        refusal = 4403 if who else 4401
        expected = {page: who in allowed or refusal for page, allowed in PAGES.items()}
        assert {page: first_word(page) for page in PAGES} == expected
