import json
import uuid

import pytest

from interlock.accounts.people import change_person, create_token
from interlock.models import Run, Token
from interlock.runs import stops
from tests.support import rows


@pytest.fixture
def api(client, people):
    def send(who, path, body=None, raw=None):
        headers = {"Authorization": f"Bearer {create_token(who)}"}
        if body is None and raw is None:
            return client.get(f"/api/v1/{path}", headers=headers)
        data = json.dumps(body) if raw is None else raw
        return client.post(f"/api/v1/{path}", data, "application/json", headers=headers)

    return send


NEW = {"agent": "billing", "input": rows.INPUT}


def test_a_requester_works_on_their_own_runs_only(api, people):
    [theirs] = rows.waiting(people.otto)
    call, question = rows.waiting(people.quinn, rows.call(), rows.question())
    assert [run["id"] for run in api("quinn", "runs").json()["items"]] == [str(call.run_id)]
    assert api("quinn", f"reviews?run={theirs.run_id}").json()["items"] == []
    assert api("quinn", "runs", NEW | {"thread_id": str(theirs.run.thread_id)}).status_code == 403
    assert api("quinn", f"reviews/{call.pk}/decision", {"type": "approve"}).status_code == 403
    answer = {"type": "respond", "value": None}
    assert api("quinn", f"reviews/{question.pk}/decision", answer).json()["status"] == "decided"
    assert api("quinn", f"runs/{call.run_id}/cancel", raw="").json()["status"] == "cancelled"


@pytest.mark.parametrize("path", ["/api/v1/runs", "/langgraph/assistants/billing", "/metrics"])
def test_every_way_in_reads_a_token_from_either_header(client, people, path):
    secret = create_token("ana")
    for headers, status in [
        ({"authorization": f"Bearer {secret}"}, 200),
        ({"x-api-key": secret}, 200),
        ({"authorization": f"bearer {secret}", "x-api-key": "another service's"}, 200),
        ({"authorization": "Bearer a proxy's own", "x-api-key": secret}, 200),
        ({"authorization": f"Basic {secret}"}, 401),
        ({"authorization": "Bearer wrong", "x-api-key": "wrong"}, 401),
        ({}, 401),
    ]:
        assert client.get(path, headers=headers).status_code == status, headers


def test_a_token_is_stored_hashed_and_ends_with_its_person(client, people):
    secret = create_token("otto")
    assert secret not in str(list(Token.objects.values()))
    assert client.get("/api/v1/runs", headers={"x-api-key": secret}).status_code == 200
    assert client.get("/api/v1/runs", headers={"x-api-key": secret + "x"}).status_code == 401
    change_person("otto", active=False)
    assert client.get("/api/v1/runs", headers={"x-api-key": secret}).status_code == 401


def test_a_browser_session_is_no_token(client, people):
    client.force_login(people.ana)
    assert client.get("/api/v1/runs").status_code == 401


@pytest.mark.parametrize(
    ("raw", "status", "words"),
    [
        (json.dumps(NEW | {"agent": "biling"}), 404, "Choose from: billing"),
        (json.dumps(NEW | {"agent": "a\0"}), 404, "Choose from: billing"),
        (json.dumps(NEW | {"agent": "broken"}), 409, "ImportError"),
        (json.dumps(NEW | {"thread_id": str(uuid.UUID(int=1))}), 404, "no thread"),
        (json.dumps(NEW | {"thread": "x"}), 422, "thread: Extra"),
        (json.dumps(NEW | {"input": None}), 422, "must not be null"),
        (json.dumps(NEW | {"input": "\0"}), 422, "U+0000"),
        ('{"agent": "billing"}', 422, "input: Field required"),
        ('{"agent": ', 422, "line 1, column 11"),
        ("[]", 422, "JSON object"),
        ("", 422, "required"),
        ('{"agent": "billing", "input": ' + "[" * 200 + "]" * 200 + "}", 422, "deeper than 100"),
        (json.dumps(NEW | {"context": {"a": "x" * 2**20}}), 413, "1 MB"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_input_names_its_cause_and_starts_nothing(api, raw, status, words):
    answer = api("otto", "runs", raw=raw)
    assert (answer.status_code, Run.objects.count()) == (status, 0)
    assert words in answer.json()["detail"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("runs?status=done", 422),
        ("runs?cursor=abc", 422),
        ("audit?cursor=WyJ4Il0=", 422),
        ("runs?limit=0", 422),
        ("runs/abc", 422),
        (f"runs/{uuid.UUID(int=1)}", 404),
        ("nothing", 404),
    ],
)
def test_a_bad_address_gets_a_json_error(api, path, status):
    answer = api("ana", path)
    assert answer.status_code == status
    assert answer.json()["detail"]


@pytest.mark.parametrize(("what", "key"), [("runs", "id"), ("reviews", "id"), ("audit", "seq")])
def test_a_cursor_walks_a_list_oldest_first(api, people, client, what, key):
    made = [rows.waiting(people.otto)[0] for _ in range(5)]
    headers = {"x-api-key": create_token("ana")}
    seen, query = [], {"limit": 2}
    while query.get("cursor", True):
        page = client.get(f"/api/v1/{what}", query, headers=headers).json()
        seen += [item[key] for item in page["items"]]
        query["cursor"] = page["next_cursor"]
    expected = {
        "runs": [str(review.run_id) for review in made],
        "reviews": [str(review.pk) for review in made],
        "audit": list(range(1, 28)),
    }
    assert seen == expected[what]


def test_a_bad_decision_names_its_field(api, people):
    [review] = rows.waiting(people.otto)
    answer = api("rosa", f"reviews/{review.pk}/decision", {"type": "edit", "args": {"amount": "x"}})
    assert answer.json()["fields"] == {"args.amount": "This must be a whole number."}
    assert rows.status(review) == "pending"


def test_odd_arguments_come_back_exactly(api, people):
    args = {"k\ud800": "a\0\udc00", "big": 9007199254740993, "one": 1.0}
    rows.waiting(people.otto, rows.call(args=args))
    assert repr(api("rosa", "reviews").json()["items"][0]["args"]) == repr(args)


def test_the_openapi_document_lists_the_routes(client):
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    assert "409" in paths["/api/v1/reviews/{id}/decision"]["post"]["responses"]
    assert {"/api/v1/runs", "/api/v1/effects", "/api/v1/audit"} <= set(paths)


def test_a_stop_cancels_its_agents_runs_and_holds_until_released(api, people):
    running, [card] = rows.running(people.otto), rows.waiting(people.quinn)
    assert api("otto", "stops", {"agent": "broken"}).status_code == 200
    assert rows.status(running.run) == "running"
    api("otto", "stops", {"agent": "billing", "reason": "Bad prompt."})
    assert (rows.status(running.run), rows.status(card)) == ("cancelling", "withdrawn")
    assert "otto has stopped billing" in api("quinn", "runs", NEW).json()["detail"]
    slipped_in = Run.objects.create(thread=card.run.thread, agent="billing")
    assert rows.claim(slipped_in) is None
    stops.enforce()
    assert rows.status(slipped_in) == "cancelled"
    api("ana", "stops/release", {"agent": "billing"})
    assert api("quinn", "runs", NEW).status_code == 201
    entries = api("aldo", "audit?q=stop.&agent=billing").json()["items"]
    assert [(e["action"], e["actor"]) for e in entries] == [
        ("stop.engaged", "otto"),
        ("stop.released", "ana"),
    ]


def test_a_bulk_cancel_answers_for_each_run(api, people):
    ids = [str(rows.queued(person).pk) for person in (people.quinn, people.otto)]
    items = api("quinn", "cancels", {"run_ids": [*ids, str(uuid.uuid4())]}).json()["items"]
    assert [item["status"] for item in items] == [200, 403, 404]
