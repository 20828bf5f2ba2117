"""Sees every model call, to hold it to the budgets and to learn which tool calls it proposes.

A callback that is passed in the config is lost in a bare thread, and under `callbacks=[]`. This one
is registered for the whole process.
"""

from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from interlock.protocol.wire import Spend
from interlock.runtime.langgraph.guard import current, handover, tokens
from interlock.runtime.langgraph.guard.calls import current_call
from interlock.runtime.langgraph.guard.state import Halted
from interlock.runtime.langgraph.patches.probe import Probe


@dataclass(frozen=True)
class _ModelCall:
    prompt: tokens.Prompt = field(default_factory=tokens.Prompt)
    task: str = ""
    # Its tool call is only the form of its answer, and nobody carries it out.
    is_structured: bool = False


class _Models(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self._calls: dict[UUID, _ModelCall] = {}

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if (guard := current.guard_if_any()) is None:
            return
        metadata = kwargs.get("metadata") or {}
        task = metadata.get("langgraph_checkpoint_ns", "")
        if task and task in guard.held_tasks():
            raise Halted("This task has caught the guard's pause, and may not go on.")
        outer = current_call.get()
        guard.admit(inside_a_tool=outer is not None and not outer.container)
        model = tokens.name_of(metadata.get("ls_model_name"))
        guard.meter.start_model_call(model)
        tools = (kwargs.get("invocation_params") or {}).get("tools")
        is_structured = "ls_structured_output_format" in (kwargs.get("options") or {})
        self._calls[run_id] = _ModelCall(tokens.Prompt(prompts, tools, model), task, is_structured)

    def on_chat_model_start(self, serialized: Any, messages: Any, **kwargs: Any) -> None:
        self.on_llm_start(serialized, [each for batch in messages for each in batch], **kwargs)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        call = self._calls.pop(run_id, _ModelCall())
        if (guard := current.guard_if_any()) is None:
            return
        guard.meter.count(tokens.spent(call.prompt, response))
        for choice in (choice for choices in response.generations for choice in choices):
            reply = getattr(choice, "message", None)
            if isinstance(reply, AIMessage) and not call.is_structured:
                handover.after_reply(guard, call.task, reply, call.prompt.tools)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        """A stream that the agent drops halfway has been paid for."""
        guard, call = current.guard_if_any(), self._calls.get(run_id)
        if guard and call and (task := guard.tasks.get(call.task)):
            task.has_failed_model_call = True
        response = kwargs.get("response") or LLMResult(generations=[])
        if any(choice.text for choices in response.generations for choice in choices):
            # This may be a generator's finalizer. The meter keeps its verdict for the next step.
            with suppress(Halted):
                self.on_llm_end(response, run_id=run_id)
        self._calls.pop(run_id, None)


def install() -> None:
    # As the variable's default, it counts in every thread.
    register_configure_hook(ContextVar("interlock_models", default=_Models()), inheritable=True)  # noqa: B039


async def problem() -> str:
    probe = Probe()
    await probe.run(FakeListChatModel(responses=["Hello"], cache=False), "Hello")
    return "" if probe.asked(Spend) else "a model call was not counted"
