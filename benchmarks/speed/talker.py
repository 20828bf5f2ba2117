"""An agent whose model streams a long reply, at the pace of a real one."""

import time
from collections.abc import Iterator
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult

_TOKENS, _TOKENS_A_SECOND = 1000, 50


class Talking(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "talking"

    def _stream(self, *args: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
        for _ in range(_TOKENS):
            time.sleep(1 / _TOKENS_A_SECOND)
            yield ChatGenerationChunk(message=AIMessageChunk(content="word "))

    def _generate(self, *args: Any, **options: Any) -> ChatResult:
        return generate_from_stream(self._stream())


graph = create_agent(Talking())
