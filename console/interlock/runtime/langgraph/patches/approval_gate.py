"""Keeps LangChain's approval gate from putting a rule's refusal down to a person."""

import functools
from typing import Any

from langchain.agents.middleware import human_in_the_loop

from interlock.protocol import decisions


def install() -> None:
    """The gate begins every refusal with "User rejected the tool call"."""
    answer = human_in_the_loop._answer_message

    @functools.wraps(answer)
    def truthful(call: Any, decision: Any) -> Any:
        message = answer(call, decision)
        if decision["type"] == "reject" and decisions.is_by_policy(decision.get("message") or ""):
            message.content = decision["message"]
        return message

    human_in_the_loop._answer_message = truthful  # type: ignore[assignment]
