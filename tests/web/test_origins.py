"""Each act says by which way and with which token it came."""

import json

import pytest

from interlock.accounts.people import create_token
from interlock.audit.search import head
from interlock.models import AuditEntry, Stop, Token
from interlock.protocol import origins
from interlock.runs import stops
from tests.governance.test_rulings import waiting
from tests.support import rows
from tests.support.console import PASSWORD, eventually, sdk_of


def origins_since(seq):
    entries = AuditEntry.objects.filter(seq__gt=seq).order_by("seq")
    return [(e.action, e.detail.get("via"), e.detail.get("token_id")) for e in entries]


def token_for(name):
    """Its headers and its id."""
    secret = create_token(name, label="deploys")
    return {"x-api-key": secret}, str(Token.objects.get(digest=Token.digest_of(secret)).pk)


@pytest.mark.parametrize("via", ["web", "api", "cli", "langgraph"])
def test_a_decision_names_its_way_and_its_token(client, people, via):
    [review] = rows.waiting(people.otto, rows.call(interrupt_id="0" * 32))
    headers, token_id = token_for("rosa")
    path, body = f"/api/v1/reviews/{review.pk}/decision", {"type": "approve"}
    if via == "cli":
        headers["user-agent"] = origins.CLI_USER_AGENT
    elif via == "langgraph":
        path = f"/langgraph/threads/{review.run.thread_id}/runs"
        body = {"assistant_id": "billing", "command": {"resume": {"0" * 32: body}}}
    client.force_login(people.rosa)
    before = head()
    if via == "web":
        token_id = None
        client.post(f"/reviews/{review.pk}/decision", body)
    else:
        client.post(path, body, "application/json", headers=headers)
    assert origins_since(before) == [
        ("review.decided", via, token_id),
        ("run.queued", via, token_id),
    ]
    assert origins.current() == {}


def test_signing_in_comes_through_the_web(client, people):
    before = head()
    client.post("/accounts/login/", {"login": "rosa", "password": PASSWORD})
    assert origins_since(before) == [("person.signed_in", "web", None)]


def test_an_entrys_page_names_the_way_and_the_token(client, people):
    headers, token_id = token_for("otto")
    body = {"agent": "billing", "input": rows.INPUT}
    client.post("/api/v1/runs", body, "application/json", headers=headers)
    seq = head()
    client.force_login(people.aldo)
    page = client.get(f"/audit/{seq}").text
    assert "<dd>The API</dd>" in page
    assert f"{token_id} (deploys)" in page


def test_an_edit_that_a_rule_denies_names_its_editors_token(client, people):
    review = waiting(people, "")
    rows.set_rule('then = "deny"')
    headers, token_id = token_for("rosa")
    before, body = head(), {"type": "edit", "args": {"amount": 1}}
    client.post(f"/api/v1/reviews/{review.pk}/decision", body, "application/json", headers=headers)
    assert origins_since(before)[:2] == [
        ("policy.denied", "api", token_id),
        ("review.decided", "api", token_id),
    ]


def test_a_cancel_under_one_persons_stop_does_not_name_anothers_token(client, people):
    run = rows.queued(people.otto)
    Stop.objects.create(agent="billing", actor="ana", reason="")
    headers, token_id = token_for("otto")
    before = head()
    client.post("/api/v1/stops", {"agent": "broken"}, "application/json", headers=headers)
    stops.enforce()
    assert rows.status(run) == "cancelled"
    assert origins_since(before) == [
        ("stop.engaged", "api", token_id),
        ("run.cancel_requested", None, None),
        ("run.cancelled", None, None),
    ]


def origins_in(console, **filters):
    entries = console.api("GET", "audit", params=filters)["items"]
    return [(e["action"], e["detail"].get("via"), e["detail"].get("token_id")) for e in entries]


def token_id_of(console, name):
    query = "SELECT id::text FROM interlock_token WHERE digest = %s"
    return console.sql(query, Token.digest_of(console.tokens[name]))[0][0]


def test_commands_say_so_and_the_worker_says_nothing(console, bench, monkeypatch):
    monkeypatch.setitem(console.env, "INTERLOCK_TOKEN", console.tokens["otto"])
    started = console.command("run", "start", "open", "--input", json.dumps(bench.plan()))
    run_id = started.stdout.strip()
    eventually(lambda: console.api("GET", f"runs/{run_id}")["status"] == "succeeded")
    assert origins_in(console, run=run_id) == [
        ("run.created", "cli", token_id_of(console, "otto")),
        ("run.running", None, None),
        ("run.succeeded", None, None),
    ]
    console.command("audit", "export", "--run", run_id)
    assert origins_in(console, action="audit.exported", q=run_id) == [
        ("audit.exported", "cli", None)
    ]


def test_a_cancel_by_disconnecting_names_the_clients_token(console, bench):
    plan = bench.plan(bench.call("hold"))
    with sdk_of(console, "otto") as sdk:
        stream = sdk.runs.stream(None, "open", input=plan, on_disconnect="cancel")
        run_id = next(stream).data["run_id"]
        bench.pids()
        stream.close()
    [cancel] = eventually(lambda: origins_in(console, run=run_id, action="run.cancel_requested"))
    assert cancel[1:] == ("langgraph", token_id_of(console, "otto"))
