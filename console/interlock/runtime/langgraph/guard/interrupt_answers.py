"""Gives each call its own `interrupt()` answers.

LangGraph hands a task's answers out by position. Calls that share a task would take each other's,
and a call that is replayed from the journal would leave its own to whoever asks next.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt

from interlock.protocol import values
from interlock.protocol.interrupts import Question
from interlock.protocol.values import Json
from interlock.runtime.langgraph import versions
from interlock.runtime.langgraph.guard.state import Guard


@contextmanager
def own_answers(
    config: RunnableConfig, call_key: str, answers: Mapping[str, Json], asked: set[str]
) -> Iterator[RunnableConfig]:
    """Yields the config for the call's body. The id of a question that it raises joins `asked`."""
    options = config.get("configurable") or {}
    if "__pregel_scratchpad" not in options:
        yield config
        return
    ids = (values.digest([call_key, count])[:32] for count in itertools.count())
    given: list[Json] = []
    while (next_id := next(ids)) in answers:
        given.append(answers[next_id])

    def send(writes: Any) -> None:
        options["__pregel_send"]([write for write in writes if write[0] != "__resume__"])

    scratchpad = dataclasses.replace(
        options["__pregel_scratchpad"], resume=given, interrupt_counter=itertools.count().__next__
    )
    own: RunnableConfig = {
        **config,
        "configurable": {**options, "__pregel_scratchpad": scratchpad, "__pregel_send": send},
    }
    token = var_child_runnable_config.set(own)
    try:
        yield own
    except GraphInterrupt as pause:
        for raised in pause.args[0]:
            if raised.id == versions.interrupt_id(options["checkpoint_ns"], len(given)):
                raised.id = next_id
                asked.add(next_id)
        raise
    finally:
        var_child_runnable_config.reset(token)


def unanswerable(guard: Guard, questions: Sequence[Question]) -> str:
    """Why one of these would come back under a new id after every answer, if one would."""
    for question in questions:
        # The id of a tool's own question comes from its call, and so stays the same.
        lasting = question.interrupt_id in guard.asked
        if not lasting and guard.is_unresumable(f"{question.namespace}|"):
            return (
                f"The graph in {question.namespace.partition(':')[0]} has paused for a person, but "
                "it was compiled with checkpointer=False, so it could never go on from there. "
                "Leave that argument out."
            )
    return ""
