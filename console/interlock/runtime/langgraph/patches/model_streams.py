"""Gives a streamed model call what it would have had unstreamed.

Showing words as they come makes LangChain stream every `invoke`, which the agent did not ask for.
A stream may leave out its usage, and LangChain completes arguments that break off in it.
"""

import functools
import json
from collections.abc import Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel, FakeListChatModel, chat_models
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call_chunk
from langchain_core.messages.utils import message_chunk_to_message
from langchain_core.outputs import ChatGenerationChunk

# How servers answer an option that they do not know. Not all of them name it.
_REFUSALS = (400, 422)


def install() -> None:
    generate, agenerate = BaseChatModel._generate_with_cache, BaseChatModel._agenerate_with_cache

    @functools.wraps(generate)
    def with_usage(model: Any, *args: Any, **options: Any) -> Any:
        if not _may_ask_for_usage(model, options, async_api=False):
            return generate(model, *args, **options)
        try:
            return generate(_asking(model), *args, **options)
        except Exception as error:
            if getattr(error, "status_code", None) not in _REFUSALS:
                raise
        result = generate(model, *args, **options)
        model.stream_usage = False
        return result

    @functools.wraps(agenerate)
    async def awith_usage(model: Any, *args: Any, **options: Any) -> Any:
        if not _may_ask_for_usage(model, options, async_api=True):
            return await agenerate(model, *args, **options)
        try:
            return await agenerate(_asking(model), *args, **options)
        except Exception as error:
            if getattr(error, "status_code", None) not in _REFUSALS:
                raise
        result = await agenerate(model, *args, **options)
        model.stream_usage = False
        return result

    BaseChatModel._generate_with_cache = with_usage  # type: ignore[method-assign, assignment]
    BaseChatModel._agenerate_with_cache = awith_usage  # type: ignore[method-assign, assignment]
    chat_models.message_chunk_to_message = _finished  # type: ignore[attr-defined]


def _may_ask_for_usage(model: BaseChatModel, options: dict[str, Any], *, async_api: bool) -> bool:
    """OpenAI's client leaves this undecided, and so off, for any server but OpenAI's own."""
    undecided = getattr(model, "stream_usage", False) is None
    return undecided and model._should_stream(async_api=async_api, **options)


def _asking(model: BaseChatModel) -> BaseChatModel:
    return model.model_copy(update={"stream_usage": True})


def _finished(chunk: BaseMessage) -> BaseMessage:
    """Left alone, `{"amount": 12` would be a valid call, though 1250 was on its way."""
    message = message_chunk_to_message(chunk)
    if not isinstance(chunk, AIMessageChunk) or not isinstance(message, AIMessage):
        return message
    if broken := [call for call in chunk.tool_call_chunks if _breaks_off(call["args"])]:
        whole = [call for call in chunk.tool_call_chunks if call not in broken]
        rest = AIMessageChunk(content="", tool_call_chunks=whole)
        message.tool_calls = rest.tool_calls
        message.invalid_tool_calls = rest.invalid_tool_calls + [
            invalid_tool_call(name=call["name"], args=call["args"], id=call["id"])
            for call in broken
        ]
    return message


def _breaks_off(args: str | None) -> bool:
    try:
        json.JSONDecoder(strict=False).raw_decode((args or "{}").lstrip())
    except ValueError:
        return True
    return False


async def problem() -> str:
    class BreakingOff(FakeListChatModel):
        stream_usage: bool | None = None

        def _stream(self, *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
            call = tool_call_chunk(name="probe", args='{"amount": 12', id="probe")
            chunk = AIMessageChunk(content=f"usage: {self.stream_usage}", tool_call_chunks=[call])
            yield ChatGenerationChunk(message=chunk)

    reply = BreakingOff(responses=[], cache=False).invoke("Hello", stream=True)
    if reply.tool_calls:
        return "a call whose arguments broke off was taken for a whole one"
    return "" if reply.text == "usage: True" else "a stream was not asked for its token counts"
