"""Workflows in LangGraph's functional API."""

import asyncio
from typing import Annotated

from forms_kit import die_once, in_a_row
from kit_graphs import even
from kit_model import Planned
from kit_tools import book, mark, stumble, until_released
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import convert_to_messages
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.types import RetryPolicy, interrupt
from pydantic import AfterValidator

from interlock import effect


@effect(kind="irreversible")
def charge(bench, card):
    mark(bench, f"charged {card}")
    if card == "silent":
        raise TimeoutError("the bank is silent")
    return f"receipt {card}"


@effect()
def remind(bench):
    mark(bench, "notified")
    return "sent"


@effect()
async def notify(bench):
    mark(bench, "notified")
    return "sent"


@tool
def pay(bench: str, amount: int) -> str:
    """Pay."""
    mark(bench, f"paid {amount}")
    return f"paid {amount}"


@task
def ask(name):
    return [interrupt(f"{name}1"), interrupt(f"{name}2")]


@task
async def ask_async(name):
    return [interrupt(f"{name}1"), interrupt(f"{name}2")]


@task
def note(bench, word):
    mark(bench, word)
    return word


@entrypoint()
def asking_sync(bench):
    note(bench, "prepared").result()
    first = interrupt("first")
    return [first, *(each.result() for each in [ask("a"), ask("b")]), interrupt("last")]


@entrypoint()
async def asking_async(bench):
    await note(bench, "prepared")
    first = interrupt("first")
    return [first, *await asyncio.gather(ask_async("a"), ask_async("b")), interrupt("last")]


def disturb(bench, by):
    interrupt("Go on?") if by == "question" else die_once(bench)


@task
def work(bench, by):
    done = [pay.invoke({"bench": bench, "amount": 1}), remind(bench)]
    disturb(bench, by)
    return done


@task
async def work_async(bench, by):
    done = [await pay.ainvoke({"bench": bench, "amount": 1}), await notify(bench)]
    disturb(bench, by)
    return done


@entrypoint()
def working_sync(given):
    pay.invoke({"bench": given["bench"], "amount": 0})
    return work(**given).result()


@entrypoint()
async def working_async(given):
    await pay.ainvoke({"bench": given["bench"], "amount": 0})
    return await work_async(**given)


def add(number, previous):
    if number < 0:
        interrupt("Really?")
    return entrypoint.final(value=previous, save=(previous or 0) + number)


@entrypoint()
def adding_sync(number, *, previous):
    return add(number, previous)


@entrypoint()
async def adding_async(number, *, previous):
    return add(number, previous)


@entrypoint()
def echo(given):
    return None if given == "nothing" else given


@task
def hold(bench):
    until_released(bench)


@entrypoint()
def holding_sync(given, *, previous):
    note(given["bench"], given["word"]).result()
    if given["word"] == "hold":
        hold(given["bench"]).result()
    return [*(previous or []), given["word"]]


@entrypoint()
async def holding_async(given, *, previous):
    await note(given["bench"], given["word"])
    if given["word"] == "hold":
        await hold(given["bench"])
    return [*(previous or []), given["word"]]


@task
def swipe(bench, card):
    return charge(bench, card)


@task
def label(word):
    return word


@entrypoint()
def falling_back_sync(bench):
    try:
        swipe(bench, "silent").result()
    except Exception:
        return [label("backup").result(), swipe(bench, "backup").result()]
    return [label("first").result()]


@entrypoint()
async def falling_back_async(bench):
    try:
        await swipe(bench, "silent")
    except Exception:
        return [await label("backup"), await swipe(bench, "backup")]
    return [await label("first")]


@entrypoint()
def falling_back_quietly(bench):
    try:
        swipe(bench, "silent").result()
    except Exception:
        return ["backup"]
    return ["first"]


def charging(card):
    return in_a_row({"charge": lambda state: {"given": charge(state["bench"], card)}})


_silent, _backup = charging("silent"), charging("backup")


@entrypoint()
def falling_back_from_subgraph(bench):
    try:
        _silent.invoke({"bench": bench})
    except Exception:
        return [charge(bench, "backup")]
    return ["first"]


@entrypoint()
def falling_back_to_subgraph(bench):
    try:
        charge(bench, "silent")
    except Exception:
        return [_backup.invoke({"bench": bench})["given"]]
    return ["first"]


@task
def swipe_when_released(bench, card):
    until_released(bench)
    return charge(bench, card)


@entrypoint()
def fanning_out(bench):
    swipes = [swipe_when_released(bench, "visa"), swipe(bench, "silent"), swipe(bench, "amex")]
    return [each.result() for each in swipes][::2]


@task
def ask_for_even():
    return interrupt("How many?", response_schema=Annotated[int, AfterValidator(even)])


@entrypoint()
def validating(given):
    return [each.result() for each in [ask_for_even(), ask_for_even()]]


@task
def relay(word):
    return label(word).result()


@entrypoint()
def relaying(count):
    return [each.result() for each in list(map(relay, range(count)))]


@task(retry_policy=RetryPolicy(initial_interval=0, jitter=False, retry_on=RuntimeError))
def charge_then_stumble(bench):
    return [charge(bench, "visa"), stumble.invoke({"bench": bench, "times": 3})]


@entrypoint()
def retrying(bench):
    return charge_then_stumble(bench).result()


@task
def think(messages):
    return Planned().invoke(messages)


@task
def use(call):
    return {"pay": pay, "book": book}[call["name"]].invoke(call)


@entrypoint()
def chatting(given, *, previous):
    messages = [*(previous or []), *convert_to_messages(given["messages"])]
    while (reply := think(messages).result()).tool_calls:
        messages += [reply, *(each.result() for each in list(map(use, reply.tool_calls)))]
    return entrypoint.final(value={"messages": [*messages, reply]}, save=[*messages, reply])


_clerk = create_agent(Planned(), [pay], middleware=[HumanInTheLoopMiddleware({"pay": True})])


@task
def delegate(plan):
    return _clerk.invoke(plan)["messages"][-2].text


@entrypoint()
def delegating(plans):
    return [each.result() for each in list(map(delegate, plans))]
