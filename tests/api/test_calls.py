import json
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest

from interlock.accounts.people import create_token
from interlock.models import Review
from tests.support.console import Run, eventually
from tests.support.outside import Caller, lose_token

CALL = {"tool": "pay", "args": {"amount": 70}, "thread": "order 1", "call_id": "one"}


@pytest.fixture
def post(people, client):
    shop = Caller(people)
    headers = {"authorization": f"Bearer {create_token('shop')}"}

    def post(path, body):
        answer = client.post(f"/api/v1/{path}", body, "application/json", headers=headers)
        return answer.status_code, answer.json()

    post.shop = shop
    return post


def test_each_verdict_has_its_status_and_fields(post):
    def ask():
        status, answer = post("calls", CALL)
        return status, answer["verdict"], answer.keys() - {"id", "run_id", "verdict"}

    assert ask() == (202, "pending", {"review_id", "message"})
    asked = post.shop.ask()
    post.shop.decide(asked)
    assert ask() == (200, "proceed", {"args", "idempotency_key", "timeout", "try"})
    assert ask() == (409, "in_flight", {"message"})
    assert post(f"calls/{asked.id}/outcome", {"status": "unknown"})[1]["status"] == "unknown"
    assert ask() == (409, "unknown", {"message"})
    assert post(f"calls/{asked.id}/outcome", {"status": "succeeded", "try": 1})[0] == 200
    assert ask() == (409, "already_executed", {"message", "result"})


@pytest.mark.parametrize(
    ("error", "shown"), [("Not paid.", "Its caller says: Not paid."), (None, "Its caller gave no")]
)
def test_the_reason_for_an_unknown_outcome_is_shown_as_its_callers(post, error, shown):
    post(f"calls/{post.shop.started().id}/outcome", {"status": "unknown", "error": error})
    assert Review.objects.get(kind="unknown_outcome").description.startswith(shown)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"args": [70]}, "args"),
        ({"call_id": None}, "call_id"),
        ({"thread": 7}, "thread"),
        ({"wait": -1}, "wait"),
        ({"server": "bank"}, "server"),
        ({"schema": {"type": 7}}, "schema"),
    ],
)
def test_a_bad_call_gets_an_error_that_names_its_field(post, change, field):
    status, answer = post("calls", CALL | change)
    assert (status, list(answer["fields"])) == (422, [field])


def test_a_bad_outcome_changes_nothing(post):
    path = f"calls/{post.shop.started().id}/outcome"
    assert post(path, {"status": "started"})[0] == 422
    assert post(path, {"status": "succeeded", "result": "x" * 2**20})[0] == 413
    assert post(f"calls/{uuid.uuid4()}/outcome", {"status": "failed"})[0] == 404
    assert post.shop.ask().verdict == "in_flight"


class Remote:
    """A service on a running console, with a thread of its own."""

    def __init__(self, console):
        self.console, self.call = console, CALL | {"thread": uuid.uuid4().hex}
        if "remote" not in console.tokens:
            console.command("service", "add", "remote")
            console.tokens["remote"] = console.command("token", "create", "remote").stdout.strip()
        self.headers = {"authorization": f"Bearer {console.tokens['remote']}"}
        self.run = Run(console, self.ask()["run_id"], None)

    def ask(self, **more):
        url, body = f"{self.console.url}/api/v1/calls", self.call | more
        return httpx.post(url, json=body, headers=self.headers, timeout=70, trust_env=False).json()

    def second_card(self):
        return eventually(lambda: self.run.list("reviews", status="pending")[1:])[0]


@pytest.fixture
def remote(console):
    made = Remote(console)
    yield made
    made.run.cancel()


def test_of_many_who_wait_for_one_approval_one_proceeds(remote):
    with ThreadPoolExecutor(8) as pool:
        asking = [pool.submit(remote.ask, call_id="two", wait=50) for _ in range(8)]
        remote.console.decide(remote.second_card(), "edit", args={"amount": 7})
        answers = [each.result() for each in asking]
    assert sorted(each["verdict"] for each in answers) == ["in_flight"] * 7 + ["proceed"]
    assert [each["args"] for each in answers if "args" in each] == [{"amount": 7}]


def test_a_wait_that_runs_out_is_pending(remote):
    assert remote.ask(wait=0.2)["verdict"] == "pending"


def test_a_cancel_answers_those_who_wait(remote):
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(remote.ask, call_id="two", wait=50)
        remote.second_card()
        remote.run.cancel()
        assert asking.result()["verdict"] == "refused"


@pytest.mark.parametrize(("how", "words"), [("expired", "expired on"), ("revoked", "No valid")])
def test_a_token_that_is_lost_while_its_caller_waits_collects_no_approval(remote, how, words):
    console, lasting = remote.console, remote.headers
    secret = console.command("token", "create", "remote").stdout.strip()
    remote.headers = {"authorization": f"Bearer {secret}"}
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(remote.ask, call_id="two", wait=50)
        card = remote.second_card()
        lose_token(console, secret, how)
        console.decide(card, "approve")
        assert words in str(asking.result())
    assert remote.run.effects() == []
    remote.headers = lasting
    assert remote.ask(call_id="two")["verdict"] == "proceed"


def test_an_approval_is_not_spent_on_a_caller_that_has_left(remote):
    address, body = (
        urlsplit(remote.console.url),
        json.dumps(remote.call | {"call_id": "two", "wait": 50}),
    )
    with socket.create_connection((address.hostname, address.port), timeout=50) as caller:
        caller.sendall(
            f"POST /api/v1/calls HTTP/1.1\r\nHost: {address.netloc}\r\n"
            f"Authorization: {remote.headers['authorization']}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        card = remote.second_card()
        caller.shutdown(socket.SHUT_WR)
        # The console has seen it leave once it has closed its own side.
        assert caller.recv(1) == b""
    remote.console.decide(card, "approve")
    assert remote.ask(call_id="two")["verdict"] == "proceed"
