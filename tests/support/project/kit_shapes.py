"""Graphs that interrupt in the shapes that other tools have made usual."""

from datetime import date
from typing import Literal

from kit_graphs import chain
from kit_model import Planned
from kit_tools import mark, transfer
from langchain_core.messages import ToolMessage
from langgraph.config import get_stream_writer
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field

EVERYTHING = {f"allow_{word}": True for word in ("accept", "edit", "respond", "ignore")}


def ask(state):
    """Asks whatever the input holds."""
    get_stream_writer()({"about": "to ask"})
    return {"result": interrupt(state["result"])}


def ask_two_people(state):
    answers = [interrupt([state["result"] | {"description": who}]) for who in ("lead", "director")]
    return {"result": [answer["type"] for [answer] in answers]}


class Traveller(BaseModel):
    name: str
    vegetarian: bool = False


class Trip(BaseModel):
    traveller: Traveller
    nights: int = Field(gt=0, description="At least one.")
    first_day: date
    seat: Literal["window", "aisle"] = "aisle"
    remark: str | None = None


def plan_trip(state):
    trip = interrupt("Where to?", response_schema=Trip)
    mark(state["bench"], repr(trip))


def model(state):
    return {"messages": [Planned().invoke(state["messages"])]}


def review(state):
    """The usual review node, with the usual bug: it forgets that a call can be ignored."""
    [call] = (proposal := state["messages"][-1]).tool_calls
    request = {"action": call["name"], "args": call["args"]}
    [answer] = interrupt([{"action_request": request, "config": EVERYTHING}])
    if answer["type"] == "response":
        told = ToolMessage(answer["args"], tool_call_id=call["id"])
        return Command(goto="model", update={"messages": [told]})
    if answer["type"] == "edit":
        proposal.tool_calls = [call | {"args": answer["args"]["args"]}]
    return Command(goto="tools", update={"messages": [proposal]})


asking = chain(ask)
two_people = chain(ask_two_people)
trip = chain(plan_trip)
inbox_agent = StateGraph(MessagesState).add_node(model).add_node(review)
inbox_agent.add_node("tools", ToolNode([transfer])).add_edge(START, "model")
inbox_agent.add_conditional_edges("model", tools_condition, {"tools": "review", END: END})
inbox_agent.add_edge("tools", "model")
