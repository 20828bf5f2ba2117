"""What passes between a web process and a worker, at moments too brief to catch in a console."""

import dataclasses
import uuid
from datetime import timedelta

import pytest
from django.db.models.functions import Now

from interlock.accounts.people import create_token
from interlock.governance.gateway import admitting, endings, requests
from interlock.models import Agent, Effect, GatewayRequest, OutsideCall, Project, Token, Worker
from interlock.protocol.gateway import Stage, Wanted
from interlock.protocol.outside import Outcome
from interlock.protocol.states import EffectStatus
from interlock.runs import retention
from tests.support import store_tables
from tests.support.outside import Caller, rule

ENTRY = '[mcp.bank]\ncommand = ["bank"]\nservices = ["shop"]\n'
TOOL = {"name": "pay", "inputSchema": {"type": "object"}}
PAID = Outcome(status=EffectStatus.SUCCEEDED, result={"content": [], "isError": False})


@pytest.fixture
def shop(people):
    caller = Caller(people)
    project = Project.objects.create(graphs=[])
    Agent.objects.filter(name="shop").update(project=project)
    Worker.objects.update(project_id=project.pk, heartbeat_at=Now() + timedelta(hours=1))
    caller.set_policy(ENTRY, rule("allow"))
    create_token("shop")
    return caller


class Request:
    """One that a worker has taken."""

    def __init__(self):
        self.id, self.upstream = uuid.uuid4(), requests.upstream_for("shop", "bank")
        self.wanted = Wanted(
            service="shop",
            token_id=str(Token.objects.get().pk),
            server="bank",
            thread="one",
            tool="pay",
            args={"amount": 7},
        )
        self.row = GatewayRequest.objects.filter(pk=self.id)
        self.queue()

    def queue(self):
        if not (refusal := requests.queue(self.id, self.id.hex, self.wanted, is_unique=False)):
            later = Now() + timedelta(hours=1)
            self.row.update(wanted=None, held_until=later, wanted_until=later)
        return refusal

    def admit(self):
        return admitting.admit(self.id, self.wanted, self.upstream, TOOL)

    def reply(self):
        return requests.take_reply(self.id, 50)

    def lapse(self, field):
        self.row.update(**{field: Now() - timedelta(seconds=1)})


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda request, shop: requests.leave(request.id),
        lambda request, shop: request.lapse("wanted_until"),
        lambda request, shop: requests.cancel(request.id.hex, is_unique=False),
        lambda request, shop: Token.objects.all().delete(),
        lambda request, shop: Token.objects.update(expires_at=Now() - timedelta(hours=1)),
        lambda request, shop: shop.set_policy(ENTRY.replace("shop", "other"), rule("allow")),
        lambda request, shop: shop.set_policy(ENTRY.replace('"bank"', '"b"'), rule("allow")),
    ],
    ids=[
        "left",
        "web lost",
        "cancelled",
        "revoked",
        "expired",
        "no longer named",
        "another server",
    ],
)
def test_nothing_starts_if_the_request_has_lost_its_ground(shop, meanwhile):
    request = Request()
    meanwhile(request, shop)
    assert (request.admit(), OutsideCall.objects.count()) == (None, 0)


def test_a_verdict_that_the_worker_never_heard_is_a_failure(shop):
    request = Request()
    assert request.admit().verdict == "proceed"
    assert request.admit() is None
    assert (Effect.objects.get().status, request.reply().result["isError"]) == ("failed", True)


def test_a_lost_worker_that_had_not_asked_yet_starts_nothing_later(shop):
    request = Request()
    request.lapse("held_until")
    endings.enforce()
    assert (request.reply().stage, request.admit()) == (Stage.UNAVAILABLE, None)
    assert not OutsideCall.objects.exists()


def test_a_worker_that_was_given_up_can_still_settle_its_call(shop):
    request = Request()
    answer = request.admit()
    request.lapse("held_until")
    endings.enforce()
    assert Effect.objects.get().status == "unknown"
    endings.report(request.id, "shop", answer.id, dataclasses.replace(PAID, tries=answer.tries))
    assert Effect.objects.get().status == "succeeded"


def test_the_slower_of_two_waiting_requests_gets_the_same_result(shop):
    first, second = Request(), Request()
    answer = first.admit()
    assert (second.admit(), second.reply().stage) == (None, Stage.IN_FLIGHT)
    second.queue()
    endings.report(first.id, "shop", answer.id, PAID)
    requests.finish(first.id, is_final=True)
    assert (second.admit(), second.reply().result) == (None, PAID.result)
    assert Effect.objects.count() == 1


@pytest.mark.parametrize(
    ("effect", "verdict", "runs"),
    [("read_only", "allow", 2), ("read_only", "review", 1), ("idempotent", "allow", 1)],
)
def test_only_an_unreviewed_read_runs_again_for_a_caller_that_missed_its_result(
    shop, effect, verdict, runs
):
    shop.set_policy(ENTRY, f'[tools.pay]\neffect = "{effect}"\n', rule(verdict))
    missed = Request()
    if verdict == "review":
        missed.admit()
        shop.decide(missed.reply())
        missed.queue()
    answer = missed.admit()
    requests.leave(missed.id)
    endings.report(missed.id, "shop", answer.id, PAID)
    Request().admit()
    assert (Effect.objects.count(), OutsideCall.objects.count()) == (runs, runs)


def test_without_a_worker_a_request_is_refused_at_once(shop):
    Worker.objects.update(ready=False)
    assert (Request().queue(), GatewayRequest.objects.count()) == (requests.NO_WORKER, 0)


def test_a_request_is_deleted_once_it_has_expired_or_its_thread_is_emptied(shop):
    expired, emptied = Request(), Request()
    endings.report(emptied.id, "shop", emptied.admit().id, PAID)
    endings.reply(expired.id, requests.NO_WORKER)
    expired.lapse("expires_at")
    endings.enforce()
    assert (expired.row.count(), emptied.row.count()) == (0, 1)
    store_tables.create()
    retention.forget_conversation(Effect.objects.get().thread_id)
    assert not GatewayRequest.objects.exists()
