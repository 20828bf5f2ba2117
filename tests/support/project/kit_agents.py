import json
import logging
from datetime import date
from pathlib import Path
from typing import Literal

from kit_gates import gate_in
from kit_model import Planned, Talker
from kit_tools import ALL, mark
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import tool
from pydantic import BaseModel


def build(*middleware):
    return create_agent(Planned(), ALL, middleware=middleware)


def gated(mode, **tools):
    return gate_in(mode, tools or {"transfer": True})


def large_and_still_gated(request):
    args = request.tool_call["args"]
    return args["amount"] >= 100 and not Path(args["bench"], "ungate").exists()


FICKLE = {"allowed_decisions": ["approve", "edit", "reject"], "when": large_and_still_gated}

batched = build(gated("batched"))
per_call = build(gated("per_call"))
ungated = build()
backing_off = build(ToolRetryMiddleware(initial_delay=60, jitter=False))
retry_outside = build(
    ToolRetryMiddleware(max_retries=5, initial_delay=0, jitter=False),
    gated("per_call", stumble=True),
)
fickle_batched = build(gated("batched", transfer=FICKLE))
fickle_per_call = build(gated("per_call", transfer=FICKLE))
_clerk = build(gated("batched", transfer=FICKLE))


@tool
def hand_over(bench: str, plan: str) -> str:
    """Have a subagent follow a plan."""
    return _clerk.invoke({"messages": [("user", plan)]})["messages"][-2].text


manager = create_agent(Planned(), [hand_over])
talker = create_agent(Talker(), [])


class Address(BaseModel):
    street: str
    door_code: str = ""


@tool
def ship(
    bench: str,
    card: str,
    to: Address,
    boxes: list[int],
    note: str = "",
    day: date | None = None,
    speed: Literal["slow", "fast"] = "slow",
    insured: bool = False,
) -> str:
    """Take arguments of every type."""
    mark(bench, json.dumps([card, to.model_dump(), boxes, note, str(day), speed, insured]))
    print("charging", card)
    logging.warning("door %s", to.door_code)
    if note == "fail":
        raise ValueError(f"card {card!r} was declined")
    return f"charged {card}, door {to.door_code}"


shipping_batched, shipping_per_call = (
    create_agent(Planned(), [ship, *ALL], middleware=[gated(mode, ship=True)])
    for mode in ("batched", "per_call")
)
