"""The decorator, and asking by hand, against a real console."""

import asyncio
import functools
import inspect
import re
import subprocess
import sys
import threading
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel, field_validator

from interlock import idempotency_key
from interlock.client import (
    AlreadyExecuted,
    Answered,
    BadRequest,
    Client,
    Refused,
    StillPending,
    Unsettled,
    scope,
)
from tests.support import javascript
from tests.support.console import clean_environment, eventually
from tests.support.outside_callers import Desk


class Payee(BaseModel):
    name: str

    @field_validator("name")
    @classmethod
    def is_known(cls, name):
        assert name != "nobody"
        return name


@pytest.fixture
def guard(client, form):
    """Guards a function as it is, or as an async one. Either way, the result blocks."""

    def guard(function, **options):
        if form == "sync":
            return client.guard(**options)(function)

        @client.guard(**options)
        @functools.wraps(function)
        async def awaited(*args, **kwargs):
            return function(*args, **kwargs)

        return lambda *args, **kwargs: asyncio.run(awaited(*args, **kwargs))

    return guard


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(guard, paid):
    def pay(amount: int) -> Decimal:
        paid.append(amount)
        return Decimal(amount)

    return guard(pay)


def test_importing_the_client_loads_none_of_the_consoles_frameworks():
    heavy = {"django", "celery", "langgraph", "langchain_core", "psycopg", "agents", "pydantic_ai"}
    script = f"import interlock.client, sys; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_mistakes_are_named_where_they_are_made(monkeypatch, tmp_path):
    monkeypatch.setenv("INTERLOCK_DATA_DIR", str(tmp_path))
    for name in "INTERLOCK_URL", "INTERLOCK_TOKEN":
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(ValueError, match="INTERLOCK_URL"):
        Client(token="secret")
    with pytest.raises(ValueError, match="INTERLOCK_TOKEN"):
        Client("http://127.0.0.1")
    client = Client("http://127.0.0.1", "secret")
    with pytest.raises(TypeError, match="generator"):
        client.guard(lambda: (yield))
    with pytest.raises(TypeError, match="ignore names"):
        client.guard(ignore=["db"])(lambda amount: None)
    assert inspect.signature(client.guard(eventually)) == inspect.signature(eventually)


def test_an_edit_is_what_runs_in_the_declared_types(guard, desk, later):
    def wire(amount: Decimal, /, to: "Payee", *notes: str, on: date, lock: threading.Event, db=1):
        """Send money."""
        return amount, to, notes, on, lock, db, idempotency_key()

    lock, db = threading.Event(), object()
    call = functools.partial(guard(wire, ignore=["db"]), on=date(2030, 1, 2), lock=lock, db=db)
    result = later(call, Decimal("70.10"), Payee(name="Ada"), "rent")
    card = desk.card()
    assert (card["description"], list(card["args"])) == (
        "Send money.",
        ["amount", "to", "notes", "on", "lock"],
    )
    desk.console.decide(card, "edit", status=422, args=card["args"] | {"to": {"name": 7}})
    edit = {"amount": "7.01", "to": {"name": "Bob"}, "notes": ["a", "b"], "on": "2031-03-04"}
    desk.decide("edit", args=card["args"] | edit)
    *got, key = result.result()
    assert got == [Decimal("7.01"), Payee(name="Bob"), ("a", "b"), date(2031, 3, 4), lock, db]
    [effect] = desk.list("effects")
    assert (effect["status"], effect["idempotency_key"]) == ("succeeded", key)


def test_an_edit_that_the_function_cannot_take_does_not_run(guard, desk, later, paid):
    def wire(to: Payee):
        paid.append(to)

    result = later(guard(wire), Payee(name="Ada"))
    desk.decide("edit", args={"to": {"name": "nobody"}})
    with pytest.raises(Refused, match="cannot take the approved arguments"):
        result.result()
    assert (paid, desk.statuses()) == ([], ["failed"])


def test_an_argument_that_changes_during_the_review_runs_as_approved(client, desk, later):
    @client.guard
    def mail(to: list[str]):
        return to

    result = later(mail, to := ["ada"])
    desk.card()
    to.append("everybody")
    desk.decide("approve")
    assert result.result() == ["ada"]


def test_refusals_and_answers_are_raised(pay, paid, desk, later):
    with pytest.raises(Refused, match="never this much"):
        pay(20_000)
    for amount, decision, error in (70, "respond", Answered), (80, "reject", Refused):
        result = later(pay, amount)
        desk.decide(decision, message="not today")
        with pytest.raises(error, match="not today"):
            result.result()
    assert paid == []


def test_callers_with_one_call_id_share_one_run_and_its_result(guard, paid, later):
    def chore(amount: int) -> Decimal:
        paid.append(amount)
        return Decimal(amount)

    def once(amount):
        with scope(call_id="rent"):
            return guard(chore)(amount)

    results = [later(once, amount) for amount in (1, 1, 1, 2)]
    assert [repr(each.result()) for each in results] == ["Decimal('1')"] * 3 + ["Decimal('2')"]
    assert sorted(paid) == [1, 2]
    guard(chore)(1)
    assert sorted(paid) == [1, 1, 2]


def test_a_call_that_timed_out_collects_its_approval_later(connect, console, thread, paid):
    def pay(amount: int):
        paid.append(amount)

    with scope(thread=f"{thread} ticket"), scope(call_id="rent", context="the rent is due"):
        with pytest.raises(StillPending):
            connect(timeout=0.1).guard(pay)(70)
        desk = Desk(console, f"{thread} ticket")
        card = desk.decide("approve")
        assert paid == []
        connect().guard(pay)(70)
    assert paid == [70]
    query = "SELECT context::text FROM interlock_outsidecall WHERE review_id = %s"
    assert console.sql(query, card["id"]) == [('"the rent is due"',)]


@pytest.mark.parametrize(
    ("error", "status", "again"),
    [
        (ConnectionRefusedError(), "failed", Refused),
        (ValueError("no such order"), "failed", Refused),
        (TimeoutError(), "unknown", Unsettled),
        (KeyError("\0\ud800"), "unknown", Unsettled),
    ],
)
def test_an_error_is_a_failure_only_with_proof(guard, desk, paid, error, status, again):
    def chore():
        paid.append(1)
        raise error

    with scope(call_id="one"):
        for raised in type(error), again:
            with pytest.raises(raised):
                guard(chore)()
    assert (paid, desk.statuses()) == ([1], [status])


class Unprintable:
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize("result", ["x" * 2_000_000, 2**70, Unprintable()], ids=type)
def test_a_result_that_cannot_be_kept_is_still_a_success(client, desk, result):
    chore = client.guard(name="chore")(lambda: result)
    with scope(call_id="one"):
        assert chore() is result
        with pytest.raises(AlreadyExecuted):
            chore()
    assert desk.statuses() == ["succeeded"]


def test_a_task_that_is_cancelled_in_its_tool_has_an_unknown_outcome(client, desk):
    @client.guard
    async def chore():
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(chore())
    assert desk.card()["kind"] == "unknown_outcome"


def test_a_persons_token_is_not_accepted(console, paid):
    with pytest.raises(BadRequest, match="403"):
        Client(console.url, console.tokens["ana"]).guard(name="chore")(lambda: paid.append(1))()
    assert paid == []


def test_asking_and_reporting_by_hand(client, desk, form):
    def run(name, *args, **options):
        if form == "sync":
            return getattr(client, name)(*args, **options)
        return asyncio.run(getattr(client, f"a{name}")(*args, **options))

    ask = functools.partial(run, "ask", "pay", {"amount": 70}, call_id="one")
    assert str(ask().review_id) == desk.decide("edit", args={"amount": 7})["id"]
    answer = ask(wait=30)
    assert (answer.verdict, answer.args, ask().verdict) == ("proceed", {"amount": 7}, "in_flight")
    run("report", answer, "succeeded", result={"receipt": 1})
    assert (ask().verdict, ask().result) == ("already_executed", {"receipt": 1})
    with pytest.raises(BadRequest, match="409"):
        run("report", answer, "failed", error="no")


def test_the_javascript_in_the_docs_runs_an_edited_call_once(console, later):
    page = (Path(__file__).parents[2] / "docs" / "client.md").read_text()
    [script] = re.findall(r"```js\n(.*?)```", page, re.DOTALL)
    node = functools.partial(
        subprocess.check_output,
        [javascript.node_folder() / "node", "--input-type=module", "--eval", script],
        env=clean_environment(INTERLOCK_URL=console.url, INTERLOCK_TOKEN=console.tokens["billing"]),
        text=True,
        timeout=60,
    )
    desk, printed = Desk(console, "ticket-4711"), later(node)
    desk.decide("edit", args={"cents": 7})
    assert printed.result() == node() == "Refunded 7 cents.\n"
    assert desk.statuses() == ["succeeded"]
