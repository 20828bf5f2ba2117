"""The adapters, with the real frameworks and scripted models."""

import asyncio
import itertools
from datetime import date

import pytest
from pydantic import BaseModel, Field, field_validator

from interlock import idempotency_key
from interlock.client import BadRequest, Unreachable
from tests.support.console import eventually
from tests.support.outside_callers import FaultyProxy


@pytest.fixture(params=["OpenAI", "PydanticAI"])
def framework(request):
    # Not at the top, where every process of a test session would spend seconds on it.
    from tests.support import frameworks

    return getattr(frameworks, request.param)


@pytest.fixture
def agent_with(framework, connect, thread):
    """The client's own thread is another, so the framework's name for it has to be found."""
    return lambda tool, **options: framework(connect(thread="other"), tool, thread, **options)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(amount: int) -> str:
        """Pay an amount."""
        paid.append(amount)
        return f"receipt {idempotency_key()}"

    return pay


@pytest.fixture
def chore(paid):
    """It is not irreversible, so only its call's id keeps it from running twice."""

    async def chore(amount: int) -> str:
        paid.append(amount)
        return f"receipt {len(paid)}"

    return chore


def test_an_edit_runs_and_the_model_is_told(agent_with, pay, paid, desk, later):
    told = later(asyncio.run, agent_with(pay).turn(amount=70))
    assert desk.card()["description"] == "Pay an amount."
    desk.decide("edit", args={"amount": 17})
    assert '{"amount": 17}' in told.result()
    [effect] = desk.list("effects")
    assert told.result().startswith(f"receipt {effect['idempotency_key']}")
    assert (paid, effect["status"]) == ([17], "succeeded")


def test_a_denial_an_answer_and_a_rejection_go_to_the_model(agent_with, pay, paid, desk, later):
    assert "never this much" in asyncio.run(agent_with(pay).turn(amount=20_000))
    for amount, decision in (70, "respond"), (80, "reject"):
        told = later(asyncio.run, agent_with(pay).turn(amount=amount))
        desk.decide(decision, message=f"not {amount}")
        assert f"not {amount}" in told.result()
    assert paid == []


def test_a_state_that_is_resumed_many_times_runs_its_tool_once(agent_with, chore, paid, later):
    saved = asyncio.run(agent_with(chore, pauses=True).pause(amount=1))

    def resume():
        return asyncio.run(agent_with(chore, pauses=True).resume(saved))

    at_once = [later(resume) for _ in range(3)]
    *repeats, first = sorted([*(each.result() for each in at_once), resume()])
    assert (paid, first) == ([1], "receipt 1")
    assert all(each.startswith("ALREADY_EXECUTED") and "receipt 1" in each for each in repeats)


def test_a_call_id_that_the_model_uses_again_is_a_new_call(agent_with, chore, paid):
    agent = agent_with(chore)
    told = [asyncio.run(agent.turn(amount=amount)) for amount in (1, 2, 2)]
    assert (paid, told) == ([1, 2, 2], ["receipt 1", "receipt 2", "receipt 3"])

    pausing = agent_with(chore, pauses=True)
    pausing.history = agent.history
    saved = asyncio.run(pausing.pause(amount=2))
    first, second = [asyncio.run(pausing.resume(saved)) for _ in range(2)]
    assert (paid, first, "receipt 4" in second) == ([1, 2, 2, 2], "receipt 4", True)


def test_invalid_arguments_open_no_card(agent_with, pay, paid, desk):
    assert "integer" in asyncio.run(agent_with(pay).turn(amount="much"))
    assert (paid, desk.list("reviews")) == ([], [])


class Order(BaseModel):
    due: date

    @field_validator("due")
    @classmethod
    def is_not_past(cls, due):
        assert due.year >= 2030
        return due


@pytest.mark.parametrize(("due", "ran"), [("2031-03-04", [date(2031, 3, 4)]), ("1999-01-01", [])])
def test_an_edit_passes_the_tools_own_validation(agent_with, paid, desk, later, due, ran):
    def book(order: Order, seats: int) -> None:
        paid.append(order.due)

    told = later(asyncio.run, agent_with(book).turn(order={"due": "2030-01-02"}, seats=1))
    desk.decide("edit", args={"order": {"due": due}, "seats": 1})
    told.result()
    assert (paid, desk.statuses()) == (ran, ["succeeded" if ran else "failed"])


def test_a_tools_timeout_starts_after_the_review_and_leaves_doubt(agent_with, desk, later):
    async def wire(amount: int) -> None:
        await asyncio.Event().wait()

    agent = agent_with(wire, timeout=0.001)
    told = later(asyncio.run, agent.turn(amount=70))
    desk.decide("approve")
    assert "timed out" in told.result().lower()
    assert "Outcome unknown" in asyncio.run(agent.turn(amount=70))
    assert (desk.statuses(), desk.card()["kind"]) == (["unknown"], "unknown_outcome")


def test_a_run_that_is_cancelled_in_its_tool_leaves_doubt(agent_with, desk):
    started = asyncio.Event()

    async def chore() -> None:
        started.set()
        await asyncio.Event().wait()

    async def cancel():
        run = asyncio.create_task(agent_with(chore).turn())
        await started.wait()
        run.cancel()
        await run

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    eventually(lambda: desk.statuses() == ["unknown"])


def test_without_a_console_the_run_ends(framework, console, connect, thread, chore, paid):
    with FaultyProxy(console, calls=itertools.repeat((502, "Bad Gateway"))) as proxy:
        agent = framework(connect(proxy.url, max_outage=0), chore, thread)
        with pytest.raises(Exception, match="chore") as raised:
            asyncio.run(agent.turn(amount=1))
    assert Unreachable in (raised.type, type(raised.value.__cause__))
    assert paid == []


@pytest.mark.parametrize("framework", ["OpenAI"], indirect=True)
@pytest.mark.parametrize(("error", "status"), [(ValueError, "failed"), (TimeoutError, "unknown")])
def test_an_error_that_the_sdk_swallows_is_no_success(agent_with, desk, error, status):
    def chore() -> None:
        raise error("no")

    assert "An error occurred" in asyncio.run(agent_with(chore).turn())
    assert desk.statuses() == [status]


@pytest.mark.parametrize("framework", ["PydanticAI"], indirect=True)
def test_a_tool_that_asks_for_a_retry_has_failed_and_may_run_again(agent_with, desk, paid):
    from pydantic_ai import ModelRetry

    def chore() -> None:
        paid.append(1)
        raise ModelRetry("Try later.")

    agent = agent_with(chore)
    assert [asyncio.run(agent.turn()) for _ in range(2)] == ["Try later."] * 2
    assert (paid, desk.statuses()) == ([1, 1], ["failed"] * 2)


@pytest.mark.parametrize("framework", ["PydanticAI"], indirect=True)
def test_a_tool_whose_one_parameter_is_a_model_shows_its_fields(agent_with, desk, later, paid):
    def book(order: Order) -> None:
        paid.append(order)

    told = later(asyncio.run, agent_with(book).turn(due="2030-01-02"))
    assert desk.card()["args"] == {"due": "2030-01-02"}
    desk.decide("edit", args={"due": "2031-03-04"})
    told.result()
    assert paid == [Order(due=date(2031, 3, 4))]


@pytest.mark.parametrize("framework", ["PydanticAI"], indirect=True)
def test_a_default_that_differs_at_each_resume_does_not_run_the_tool_again(agent_with, paid):
    numbers = itertools.count()

    def chore(amount: int, number: int = Field(default_factory=lambda: next(numbers))) -> None:
        paid.append(amount)

    agent = agent_with(chore, pauses=True)
    saved = asyncio.run(agent.pause(amount=1))
    asyncio.run(agent.resume(saved))
    with pytest.raises(BadRequest, match="other arguments"):
        asyncio.run(agent.resume(saved))
    assert paid == [1]


def test_the_frameworks_own_mcp_client_goes_through_the_gateway(framework, console, desk, later):
    headers = {"Authorization": f"Bearer {console.tokens['billing']}"}
    headers["Interlock-Thread"] = desk.thread
    url, args = f"{console.url}/mcp/warehouse", {"item": "kettle", "quantity": 30}
    told = later(asyncio.run, framework.through_mcp(url, headers, "ship", args))
    desk.decide("edit", args=args | {"quantity": 3})
    assert "Shipped 3 x kettle" in told.result()
    assert desk.statuses() == ["succeeded"]
