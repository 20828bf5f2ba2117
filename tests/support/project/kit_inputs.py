"""Agents that take something other than a line of text."""

import hashlib
import json
from dataclasses import dataclass
from typing import TypedDict

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt


class Mail(TypedDict):
    email_input: dict


class Triage(MessagesState):
    email_input: dict


def notify(state):
    mail = state["email_input"]
    request = {
        "action_request": {"action": "notify", "args": {}},
        "config": {"allow_ignore": True, "allow_respond": True},
        "description": f"\n\n**Subject**: {mail['subject']}\n**From**: {mail['author']}\n\n"
        f"{mail['body']}\n\n---\n",
    }
    return {"messages": [AIMessage(interrupt([request])[0]["type"])]}


mail_triage = StateGraph(Triage, input_schema=Mail).add_node(notify).add_edge(START, "notify")


@dataclass(kw_only=True)
class Profile:
    user_id: str = "default"
    memories: int = 10
    system_prompt: str = (
        "You are a helpful and friendly chatbot.\nGet to know the user!\n\n{user_info}"
    )


def look(state, runtime: Runtime[Profile]):
    """Says who asked, and gives a digest of all that the user has sent on the thread."""
    sent = [message.content for message in state["messages"] if message.type == "human"]
    digest = hashlib.sha256(json.dumps(sent).encode()).hexdigest()
    profile = runtime.context
    return {"messages": [AIMessage(f"{profile.user_id} with {profile.memories} sent {digest}")]}


eyes = StateGraph(MessagesState, context_schema=Profile).add_node(look).add_edge(START, "look")
looking = StateGraph(MessagesState, context_schema=Profile).add_node("eyes", eyes.compile())
looking.add_edge(START, "eyes")
