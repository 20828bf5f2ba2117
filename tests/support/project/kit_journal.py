"""Tools that lose their answers, and the agents that the journal has to keep in order."""

import asyncio
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import kit_tools
from kit_graphs import chain, loop
from kit_model import Planned
from kit_tools import mark, until_released
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ToolRetryMiddleware,
)
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

from interlock import DidNotHappen, Happened, OutcomeUnknown, effect, idempotency_key


def act(bench, amount, script):
    """Does what `script` has for this try, such as "timeout ok". The last word repeats."""
    words = script.split()
    word = words[min(mark(bench, idempotency_key(), "keys"), len(words)) - 1]
    if word in ("refused", "lost"):
        raise ConnectionRefusedError("no route") if word == "refused" else TimeoutError("lost")
    mark(bench, f"paid {amount}")
    if word == "timeout":
        raise TimeoutError("the bank is silent")
    if word == "doubt":
        raise OutcomeUnknown("the bank said 504")
    if word == "die":
        os._exit(9)
    if word == "hang":
        until_released(bench)
    return f"receipt {amount}"


def payer(name, **declared):
    def body(bench: str, amount: int = 1, script: str = "ok") -> str:
        """Pay."""
        return act(bench, amount, script)

    made = tool(name)(body)
    return effect(**declared)(made) if declared else made


async def look_at_bank(call):
    bench = call.args["bench"]
    mark(bench, f"{call.idempotency_key} {call.args['amount']!r}", "reconciled")
    if Path(bench, "bank is down").exists():
        raise ConnectionError("the bank is down")
    return Happened("found at the bank") if Path(bench, "done").exists() else DidNotHappen()


def pay_back(call):
    bench = call.args["bench"]
    mark(bench, f"undid {call.result}")
    if Path(bench, "bank is down").exists():
        raise TimeoutError("the bank is silent")
    return "paid back"


@tool
def soften(bench: str) -> str:
    """Hide a timeout behind an error that the tool handles itself."""
    try:
        return act(bench, 1, "timeout")
    except TimeoutError:
        raise ToolException("something went wrong") from None


soften.handle_tool_error = True


@tool
@effect(kind="irreversible")
async def slow_wire(bench: str) -> str:
    """Pay, taking a while."""
    await asyncio.to_thread(until_released, bench)
    return act(bench, 1, "ok")


@tool
@effect(kind="irreversible")
def stamp(bench: str, call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Answer with a command."""
    mark(bench, "stamped")
    return Command(update={"messages": [ToolMessage("stamp", tool_call_id=call_id, artifact=[1])]})


@effect(kind="irreversible", compensate=lambda call: mark(call.args["bench"], "undid charge"))
def charge(bench, amount=1, script="ok"):
    return {"receipt": act(bench, amount, script)}


@tool
def checkout(bench: str, script: str) -> str:
    """Charge, then ask; and catch whatever can be caught."""
    try:
        charged = charge(bench, script=script)
    except Exception as error:
        return f"caught {type(error).__name__}"
    return f"{charged} {interrupt('Gift wrap?')}"


TOOLS = [
    *kit_tools.ALL,
    payer("pay"),
    payer("wire", kind="irreversible", compensate=pay_back),
    payer("wire_by_file"),
    payer("upsert", kind="idempotent"),
    payer("peek", kind="read_only"),
    payer("timed_pay", timeout="1s"),
    payer("timed_peek", kind="read_only", timeout=1),
    soften,
    slow_wire,
    stamp,
    checkout,
]


def build(*middleware, tools=TOOLS, **options):
    return create_agent(Planned(), tools, middleware=middleware, **options)


class CatchEverything(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        try:
            return await handler(request)
        except Exception as error:
            return ToolMessage(f"caught {error!r}", tool_call_id=request.tool_call["id"])


class Impatient(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        try:
            return await asyncio.wait_for(handler(request), 1)
        except TimeoutError:
            return ToolMessage("too slow", tool_call_id=request.tool_call["id"])


def subagent_tool(name, subagent):
    def body(bench: str, plan: str, delay: float = 0) -> str:
        """Have a subagent follow a plan. The delay applies the first time only."""
        time.sleep(delay if mark(bench, "entered", f"entered {delay}") == 1 else 0)
        return subagent.invoke({"messages": [("user", plan)]})["messages"][-2].text

    return tool(name)(body)


GATE = HumanInTheLoopMiddleware({"wire": True, "transfer": True})
delegate = subagent_tool("delegate", build(GATE))
journal = build()
journal_gated = build(GATE)
retrying = build(ToolRetryMiddleware(max_retries=2, initial_delay=0, jitter=False))
catching = build(CatchEverything())
impatient = build(Impatient())
foreman = build(tools=[delegate, *TOOLS])
one_shot = build(tools=[subagent_tool("once", build(checkpointer=False))])
crew = loop(MessagesState, [delegate, *TOOLS])
thrifty_tools = thrifty_model = thrifty_tokens = thrifty_time = build(
    GATE, tools=[delegate, *TOOLS]
)


class LaterGate(HumanInTheLoopMiddleware):
    """An agent takes only one middleware of each class."""


def after_first_turn(request):
    return len(request.state["messages"]) > 2


only_approve = build(
    HumanInTheLoopMiddleware(
        {"pay": {"allowed_decisions": ["reject"], "when": lambda r: not after_first_turn(r)}}
    ),
    LaterGate({"pay": {"allowed_decisions": ["approve"], "when": after_first_turn}}),
)


def pay_in_node(state):
    return {"result": charge(state["bench"], script=state["result"])}


def pay_then_stumble(state):
    charge(state["bench"])
    if mark(state["bench"], "try", "tries") < 3:
        raise ConnectionRefusedError


def pay_at_random(state):
    charge(state["bench"], amount=uuid.uuid4().hex)
    interrupt("Go on?")


paying_node = chain(pay_in_node)
drifting_node = chain(pay_at_random)
retried_node = StateGraph(paying_node.builder.state_schema)
retried_node.add_node(pay_then_stumble, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
retried_node.add_edge(START, "pay_then_stumble")


class Declined(ValueError):
    pass


class Garbled(Exception):
    """Nothing says whether the card was charged."""


@effect(kind="irreversible")
def swipe(bench, card):
    if card.startswith("weak") and mark(bench, "try", card) == 1:
        raise Declined(card)
    if card == "odd" and mark(bench, "try", card) == 1:
        raise Garbled(card)
    mark(bench, card)


@effect()
async def slow_swipe(bench):
    mark(bench, "swiped")
    await asyncio.sleep(60)


@dataclass
class Invoice:
    number: int

    @effect(kind="irreversible")
    def swipe(self, bench, card):
        mark(bench, f"invoice {self.number}")


def falls_back(bench):
    try:
        charge(bench, script="timeout")
    except Exception:
        swipe(bench, "backup")


def spins(bench):
    while True:
        with suppress(Exception):
            return charge(bench, script="timeout")


async def hurries(bench):
    for _ in range(2):
        with suppress(TimeoutError):
            return await asyncio.wait_for(slow_swipe(bench), 0.5)
    return None


def tries_another_card(bench):
    try:
        swipe(bench, "weak")
    except Declined:
        swipe(bench, "strong")
    interrupt("Go on?")


def passes_an_odd_error(bench):
    try:
        swipe(bench, "odd")
    except Garbled:
        swipe(bench, "strong")
    interrupt("Go on?")


def retries_each(bench):
    for card in ("weak", "b", "c"):
        if card == "c":
            interrupt("Go on?")
        with suppress(Declined):
            swipe(bench, card)
            continue
        swipe(bench, card)


def uses_a_pool(bench):
    with ThreadPoolExecutor() as pool:
        pool.submit(swipe, bench, "pooled").result()
    interrupt("Go on?")


def has_namesakes(bench):
    for swiping in (swipe, Invoice(1).swipe, Invoice(2).swipe, Invoice(2).swipe):
        swiping(bench, "card")
    interrupt("Go on?")


async def by_habit(state):
    """Runs the function of this module that the input names."""
    done = await asyncio.to_thread(globals()[state["result"]], state["bench"])
    if asyncio.iscoroutine(done):
        await done


habits = chain(by_habit)
