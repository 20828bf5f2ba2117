"""An agent that knows nothing of Interlock, and pays into a ledger that takes any line."""

import os
import random
import time
import uuid
from pathlib import Path
from typing import Any, Literal, Self

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool


@tool
def pay(order: str, amount: int) -> str:
    """Pay for an order. On its first try, one in ten times out: before or after the payment."""
    folder = Path(os.environ["CHAOS_FOLDER"])
    luck = random.Random(f"{os.environ['CHAOS_SEED']} {order}")
    tried = folder / "tried" / order
    fate = 1 if tried.exists() else luck.random()
    tried.touch()
    time.sleep(luck.uniform(0, 0.4))
    if fate < 0.05:
        raise TimeoutError("The request was lost.")
    with (folder / "ledger").open("a") as ledger:
        ledger.write(f"{order} {amount}\n")
    time.sleep(luck.uniform(0, 0.4))
    if fate < 0.1:
        raise TimeoutError("The answer was lost.")
    return "paid"


class Payer(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "payer"

    def bind_tools(self, *args: Any, **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        order = {"order": messages[0].text, "amount": 100}
        calls = [{"name": "pay", "args": order, "id": uuid.uuid4().hex}]
        reply = AIMessage("", tool_calls=calls) if len(messages) == 1 else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def _agent(mode: Literal["batched", "per_call"]) -> Any:
    middleware: list[Any] = [
        HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode),
        ToolRetryMiddleware(initial_delay=0),
    ]
    return create_agent(Payer(), [pay], middleware=middleware)


batched, per_call = _agent("batched"), _agent("per_call")
