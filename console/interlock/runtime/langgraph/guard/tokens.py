"""Counts one model call's tokens: as its provider reports them, or else by estimate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, LLMResult

# Their encoded length says little of their cost, so each counts as LangChain counts an image.
_ATTACHMENTS = {"audio", "document", "file", "input_audio", "input_file", "input_image", "video"}


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[BaseMessage | str] = ()
    tools: Any = None

    def estimate(self) -> int:
        # Tools come in each provider's own form, which need not be JSON.
        return _estimate([*self.messages, *([str(self.tools)] if self.tools else [])])


def spent(prompt: Prompt, response: LLMResult) -> int:
    replies = [
        choice.message if isinstance(choice, ChatGeneration) else AIMessage(choice.text)
        for choices in response.generations
        for choice in choices
    ]
    # Every choice of one request repeats that request's usage.
    usage = getattr(replies[0], "usage_metadata", None) if replies else None
    usage = usage or (response.llm_output or {}).get("token_usage")
    if not isinstance(usage, dict) or not usage.get("total_tokens"):
        return prompt.estimate() + _estimate(replies)
    total: int = usage["total_tokens"]
    # Anthropic's client reads only a stream's last event, where a gateway may leave the input out.
    return total + prompt.estimate() if usage.get("input_tokens") == 0 else total


def _estimate(messages: Sequence[BaseMessage | str]) -> int:
    return count_tokens_approximately(map(_without_attachments, convert_to_messages(messages)))


def _without_attachments(message: BaseMessage) -> BaseMessage:
    if isinstance(message.content, str):
        return message
    content = [
        {"type": "image"} if isinstance(part, dict) and part.get("type") in _ATTACHMENTS else part
        for part in message.content
    ]
    return message.model_copy(update={"content": content})
