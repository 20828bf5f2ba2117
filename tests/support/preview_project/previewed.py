"""Tools with `preview` functions, which go wrong in whichever way the call names."""

import ctypes
import os
import time

from kit_gates import gate_in
from kit_graphs import chain
from kit_model import Planned
from kit_tools import LIFE, mark, transfer
from langchain.agents import create_agent
from langchain_core.tools import tool

from interlock import effect


def balance(call):
    bench, amount = call.args["bench"], call.args["amount"]
    mark(bench, amount, "previewed")
    mark(bench, os.getpid(), "pids")
    match call.args["how"]:
        case "raises":
            raise ConnectionError(f"the bank refused {call.args['pin']}")
        case "exits":
            raise SystemExit(3)
        case "dies":
            os._exit(1)
        case "sleeps":
            time.sleep(LIFE)
        case "holds the lock":
            ctypes.PyDLL(None).sleep(LIFE)
        case "calls the tool":
            withdraw.invoke(dict(call.args))
        case "calls its body":
            withdraw.func(**call.args)
        case "calls a model":
            Planned().invoke("[]")
        case "floods":
            return "x" * 200_000
        case "says nothing":
            return None
        case "meddles":
            call.args["tags"][0]["changed"] = True
    return {"before": {"balance": 100}, "after": {"balance": 100 - amount}}


@tool
@effect(preview=balance)
def withdraw(bench: str, amount: int, how: str = "", pin: str = "", tags: list | None = None):
    """Take money out."""
    mark(bench, f"withdrew {amount}")
    return "done"


async def named_by_the_policy(call):
    return f"{call.name} would move {call.args['amount']}"


@effect(preview=lambda call: f"{call.args['seats']} fewer seats")
def reserve(bench, seats):
    mark(bench, f"reserved {seats}")


def _gated(mode):
    gate = gate_in(mode, {"withdraw": True, "transfer": True})
    return create_agent(Planned(), [withdraw, transfer], middleware=[gate])


batched, per_call = _gated("batched"), _gated("per_call")
ruled = create_agent(Planned(), [withdraw])
node = chain(lambda state: reserve(state["bench"], 2))


@tool
def hand_over(bench: str, plan: str) -> str:
    """Have a subagent follow a plan."""
    return batched.invoke({"messages": [("user", plan)]})["messages"][-2].text


manager = create_agent(Planned(), [hand_over])
