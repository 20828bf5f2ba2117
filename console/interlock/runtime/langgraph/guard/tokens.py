"""Counts one model call's tokens: as its provider reports them, or else by estimate."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, LLMResult

from interlock.protocol.prices import Used

# Their encoded length says little of their cost, so each counts as LangChain counts an image.
_ATTACHMENTS = {"audio", "document", "file", "input_audio", "input_file", "input_image", "video"}
# No real reply comes near these, and a faulty server's must still fit in a row.
_MOST_TOKENS = 10**10
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[BaseMessage | str] = ()
    tools: Any = None
    # The model that the agent has asked for, if its client says.
    model: str = ""

    def estimate(self) -> int:
        # Tools come in each provider's own form, which need not be JSON.
        return _estimate([*self.messages, *([str(self.tools)] if self.tools else [])])


def spent(prompt: Prompt, response: LLMResult) -> Used:
    replies = [
        choice.message if isinstance(choice, ChatGeneration) else AIMessage(choice.text)
        for choices in response.generations
        for choice in choices
    ]
    # Every choice of one request repeats that request's usage.
    first, summary = replies[0] if replies else AIMessage(""), response.llm_output or {}
    reports = [getattr(first, "usage_metadata", None), summary.get("token_usage")]
    used = next(filter(None, map(_reported, reports)), None)
    if used is None:
        used = Used(input_tokens=0, output_tokens=_estimate(replies))
    # Anthropic's client reads only a stream's last event, where a gateway may leave the input out.
    if not used.input_tokens:
        used = replace(used, input_tokens=prompt.estimate(), is_estimate=True)
    said = {**summary, **first.response_metadata}
    model = name_of(said.get("model_name") or said.get("model") or said.get("model_id"))
    return replace(used, model=model, asked_for=prompt.model)


def name_of(given: object) -> str:
    name = given[:_LONGEST_NAME] if isinstance(given, str) else ""
    # LangChain joins the names in a stream's chunks, and some servers send it in several.
    repeated = re.fullmatch(r"(.{2,}?)\1+", name)
    return repeated[1] if repeated else name


def _reported(usage: Any) -> Used | None:
    total = _count(usage, "total_tokens")
    read = _count(usage, "input_tokens", "prompt_tokens")
    # Some servers leave a model's reasoning out of the output, though not out of the total.
    written = max(_count(usage, "output_tokens", "completion_tokens"), total - read)
    if not read + written:
        return None
    if not read and "input_tokens" not in usage:
        # Only a total: how much of it was output is a guess.
        return Used(input_tokens=total, output_tokens=written - total, is_estimate=True)
    details = usage.get("input_token_details") or usage.get("prompt_tokens_details")
    # OpenAI's client puts the service tier in the key, and Anthropic's the cache's lifetime.
    cached = _count(
        details, "cache_read", "priority_cache_read", "flex_cache_read", "cached_tokens"
    )
    cached = min(cached, read)
    kept = sum(_count(details, f"ephemeral_{lifetime}_input_tokens") for lifetime in ("5m", "1h"))
    return Used(
        input_tokens=read,
        output_tokens=written,
        cached_tokens=cached,
        cache_write_tokens=min(_count(details, "cache_creation") or kept, read - cached),
        # LangChain marks a reply from its own cache in this way.
        is_free=usage.get("total_cost") == 0,
    )


def _count(usage: Any, *keys: str) -> int:
    """The first of these that is a likely count, or else 0."""
    given = [usage.get(key) for key in keys] if isinstance(usage, dict) else []
    counts = (each for each in given if isinstance(each, int | float) and 0 < each < _MOST_TOKENS)
    return int(next(counts, 0))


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
