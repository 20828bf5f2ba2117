"""Stands in for a provider: follows the plan in the user's message, and refuses bad history."""

import json
from itertools import takewhile
from uuid import uuid4

from kit_tools import until_released
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult


def insist_on_pairs(messages):
    asked = 0
    for index, message in enumerate(messages):
        if message.type == "ai":
            calls = [call["id"] for call in message.tool_calls + message.invalid_tool_calls]
            results = takewhile(lambda later: later.type == "tool", messages[index + 1 :])
            if sorted(calls) != sorted(result.tool_call_id for result in results):
                raise ValueError(f"The provider refuses: {calls} are not answered")
            asked += len(calls)
    if asked != sum(message.type == "tool" for message in messages):
        raise ValueError("The provider refuses: a result has no call")


class Planned(BaseChatModel):
    _llm_type = property(lambda self: "planned")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        insist_on_pairs(messages)
        since = list(takewhile(lambda message: message.type != "human", reversed(messages)))
        plan = json.loads(messages[-len(since) - 1].content)
        turns = plan[sum(message.type == "ai" for message in since) :]
        calls = [{"id": str(uuid4()), **call} for call in turns[0]] if turns else []
        reply = AIMessage(
            "" if calls else "All done.",
            tool_calls=[call for call in calls if isinstance(call["args"], dict)],
            invalid_tool_calls=[call for call in calls if isinstance(call["args"], str)],
            usage_metadata={"input_tokens": 90, "output_tokens": 10, "total_tokens": 100},
            response_metadata={"model_name": "planned-1"},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Talker(Planned):
    """Streams half a sentence, and the rest once the folder in the user's message says so."""

    def _stream(self, messages, *args, **options):
        yield ChatGenerationChunk(message=AIMessageChunk("<b>First</b> half"))
        until_released(messages[-1].content)
        yield ChatGenerationChunk(message=AIMessageChunk(", second half"))
