from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Literal

import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, PositiveInt

from interlock.protocol import decisions, interrupts, schemas
from interlock.protocol.decisions import Decision, DecisionType
from interlock.protocol.errors import Invalid
from interlock.runtime.langgraph.loading import tools
from tests.support import rows

EVERY = ["approve", "edit", "respond", "reject"]


class Payee(BaseModel):
    name: str
    country: str = "US"


class Payment(BaseModel):
    amount: int
    payee: Payee
    speed: Literal["slow", "fast"] = "slow"
    due: date | None = None
    fee: Decimal = Decimal()
    wait: timedelta | None = None
    at: datetime | None = None
    copies: PositiveInt = 1


PROPOSED = {"amount": 5, "payee": {"name": "A"}, "speed": "fast"}


def problems(body, kind="tool_call", allowed=EVERY, schema=None):
    schema = schema or tools.schema_of(StructuredTool(name="pay", args_schema=Payment))
    with pytest.raises(Invalid) as refused:
        decisions.validate(body, kind=kind, allowed=allowed, proposed=PROPOSED, schema=schema)
    return refused.value.fields


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"amount": "5"}, "args.amount", "whole number"),
        ({"amount": True}, "args.amount", "whole number"),
        ({"amuont": 5}, "args.amuont", "Did you mean 'amount'"),
        ({"payee": {"name": "A", "contry": "FR"}}, "args.payee.contry", "Did you mean 'country'"),
        ({"payee": {}}, "args.payee.name", "required"),
        ({"speed": "warp"}, "args.speed", "not one of"),
        ({"due": "31/12/2030"}, "args.due", "date"),
        ({"fee": "abc"}, "args.fee", "such as 12.50"),
        ({"wait": "soon"}, "args.wait", "a duration"),
        ({"at": "20300101T000000"}, "args.at", "a date and time"),
        ({"copies": -5}, "args.copies", "more than 0"),
        ({"amount": 2**70}, "args", "64 bits"),
    ],
)
def test_a_bad_edit_is_refused_at_its_field(change, field, words):
    assert words in problems({"type": "edit", "args": PROPOSED | change})[field]


def test_an_edit_cannot_let_a_proposed_argument_fall_to_its_default():
    edit = {"type": "edit", "args": {"amount": 5, "payee": {"name": "A"}}}
    assert list(problems(edit)) == ["args.speed"]


def test_an_approval_that_carries_arguments_is_refused():
    assert list(problems({"type": "approve", "args": PROPOSED})) == ["args"]


def test_only_allowed_decisions_pass():
    assert "approve, reject" in problems({"type": "edit"}, allowed=["approve", "reject"])["type"]


@pytest.mark.parametrize("body", [{}, {"message": " "}, {"message": 5}, {"message": "\0"}])
def test_responding_to_a_call_needs_text(body):
    assert list(problems({"type": "respond", **body})) == ["message"]


@pytest.mark.parametrize("value", [None, False, 0, "", {}, []])
def test_a_falsy_answer_is_an_answer(value):
    body = {"type": "respond", "value": value}
    decision = decisions.validate(body, kind="question", allowed=EVERY, proposed=None, schema=None)
    assert interrupts.answer([(rows.question(), decision)]) == value


def test_a_remote_reference_is_not_fetched(monkeypatch):
    monkeypatch.setattr("urllib.request.urlopen", lambda *_: pytest.fail("It was fetched"))
    schema = {"properties": {"amount": {"$ref": "http://schemas.invalid/amount"}}}
    assert (
        "cannot be checked" in problems({"type": "edit", "args": PROPOSED}, schema=schema)["args"]
    )


def test_without_a_schema_an_edit_keeps_the_proposed_keys_and_types():
    edit = {"type": "edit", "args": PROPOSED | {"amount": "5", "extra": 1}}
    assert set(problems(edit, schema=schemas.inferred(PROPOSED))) == {"args.amount", "args.extra"}


def test_a_refusal_opens_a_gate_that_allows_none_so_that_the_guard_can_refuse():
    pair = rows.call(allowed=("approve",)), Decision(DecisionType.REJECT)
    assert interrupts.answer([pair]) == {"type": "approve"}


@pytest.mark.parametrize(
    "value",
    [
        None,
        {"action_requests": [], "review_configs": []},
        {"action_requests": [{"name": "x"}], "review_configs": [{"allowed_decisions": EVERY}]},
        {"type": "tool_approval", "name": "x", "args": {}},
    ],
)
def test_what_only_resembles_a_tool_call_is_a_question(value):
    [question] = interrupts.read("id", value, None)
    assert (question.kind, question.value) == ("question", value)
