"""The bundled agents' model: a real one if INTERLOCK_MODEL names it, else a few fixed rules."""

import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig

_NOTICE = (
    "A rule-based stand-in answers here, not a language model. "
    "Set INTERLOCK_MODEL=provider:name to use a real one."
)


@dataclass(frozen=True)
class Turn:
    """The user's latest message, what the tools have said since, and all that came before."""

    request: str
    results: list[ToolMessage]
    earlier: str

    def results_of(self, tool: str) -> list[ToolMessage]:
        return [result for result in self.results if result.name == tool]


class StandIn(BaseChatModel):
    rules: Callable[[Turn], AIMessage]

    @property
    def _llm_type(self) -> str:
        return "stand-in"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        start = max((i for i, message in enumerate(messages) if message.type == "human"), default=0)
        turn = Turn(
            request=messages[start].text if messages else "",
            results=[message for message in messages[start:] if isinstance(message, ToolMessage)],
            earlier="\n".join(m.text for m in messages[:start] if m.type in ("human", "tool")),
        )
        reply = self.rules(turn)
        reply.response_metadata["model_name"] = "stand-in"
        read, written = count_tokens_approximately(messages), count_tokens_approximately([reply])
        reply.usage_metadata = {
            "input_tokens": read,
            "output_tokens": written,
            "total_tokens": read + written,
        }
        return ChatResult(generations=[ChatGeneration(message=reply)])


def choose(rules: Callable[[Turn], AIMessage]) -> BaseChatModel:
    name = os.environ.get("INTERLOCK_MODEL", "").strip()
    return init_chat_model(name) if name else StandIn(rules=rules)


def labels(model: BaseChatModel, *examples: str) -> RunnableConfig:
    """What the Agents page shows beside the agent."""
    notice = _NOTICE if isinstance(model, StandIn) else ""
    return {"metadata": {"interlock_examples": list(examples), "interlock_notice": notice}}


def call(tool: str, saying: str = "", /, **args: object) -> AIMessage:
    return AIMessage(saying, tool_calls=[{"name": tool, "args": args, "id": uuid.uuid4().hex}])


def outcome(result: ToolMessage) -> str:
    """A tool's own words, without the notice that LangChain puts before an edited call's."""
    return result.text.rpartition("Tool response:\n")[2]
