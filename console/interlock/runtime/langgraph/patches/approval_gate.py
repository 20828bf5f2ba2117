"""Keeps LangChain's approval gate from putting a rule's refusal down to a person.

The gate begins every refusal with "User rejected the tool call", and has no setting for that.
"""

import functools
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware, human_in_the_loop
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.runtime import Runtime
from langgraph.types import Command

from interlock.protocol import decisions
from interlock.runtime.langgraph.patches.probe import Probe, one_node, proposing


def install() -> None:
    answer = human_in_the_loop._answer_message

    @functools.wraps(answer)
    def truthful(call: Any, decision: Any) -> Any:
        message = answer(call, decision)
        if decision["type"] == "reject" and decisions.is_by_policy(decision.get("message") or ""):
            message.content = decision["message"]
        return message

    human_in_the_loop._answer_message = truthful  # type: ignore[assignment]


async def problem() -> str:
    gate: Any = HumanInTheLoopMiddleware({"probe": True})

    def ask(state: Any, runtime: Runtime[Any]) -> Any:
        return gate.after_model(state, runtime)

    graph, denial = one_node(ask).compile(InMemorySaver()), 'The rule "probe" denies this call.'
    await Probe().run(graph, proposing("probe"))
    rejection = {"decisions": [{"type": "reject", "message": denial}]}
    state = await Probe().run(graph, Command(resume=rejection))
    return "" if state["messages"][-1].text == denial else "a rule's refusal was put down to a user"
