"""Runs a graph for one attempt, and says how that ended."""

import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained
from langgraph.runtime import RunControl
from langgraph.types import Command, Interrupt, StateSnapshot

from interlock.graphs import binding, hook, results
from interlock.graphs.checkpoints import FencedSaver
from interlock.graphs.guard import Guard
from interlock.graphs.heal import heal
from interlock.graphs.load import Graph
from interlock.graphs.transcript import Transcript
from interlock.protocol import interrupts, values
from interlock.protocol.states import Owner
from interlock.protocol.wire import Answers, Ending, Failed, Host, Job, Lost, Paused, Succeeded

_INTERRUPT = "__interrupt__"
# In the metadata of each checkpoint that a run writes: its input has reached the thread.
_RUN_MARK = "interlock_run_id"


@dataclass
class _Pass:
    """What one pass of the graph showed, by namespace."""

    states: dict[str, Any] = field(default_factory=dict)
    raised: dict[str, tuple[str, Interrupt]] = field(default_factory=dict)
    at_breakpoint: bool = False


async def drive(
    graph: Graph, job: Job, host: Host, saver: FencedSaver, control: RunControl
) -> Ending:
    driver = _Driver(graph.copy({"checkpointer": saver}), job, host, control)
    try:
        ending = await driver.run()
    except GraphDrained:
        return Lost("The worker is shutting down.")
    except binding.Unbindable as error:
        ending = Failed(str(error), Owner.MODEL)
    except BaseException as error:
        ending = Failed(results.describe(error), trace=traceback.format_exc())
    # These two outrank whatever the agent's code made of the exception that they raised.
    if saver.lost:
        return Lost(saver.lost)
    if driver.guard.halted:
        return Failed(driver.guard.halted, Owner.EXECUTOR)
    return ending


class _Driver:
    def __init__(self, graph: Graph, job: Job, host: Host, control: RunControl) -> None:
        self.graph, self.job, self.host, self.control = graph, job, host, control
        self.guard = Guard(host)
        self.transcript = Transcript(host, job.noted)
        self.thread: RunnableConfig = {"configurable": {"thread_id": job.thread_id}}

    async def run(self) -> Ending:
        state = await self.graph.aget_state(self.thread)
        input: Any = None
        delivered: set[str] = set()
        if (state.metadata or {}).get(_RUN_MARK) != self.job.run_id:
            await heal(self.graph, state, self.host, self.job.input)
            input = self.job.input
        elif self.job.answers is not None:
            # An answer whose interrupt is no longer pending would answer the node's next one.
            pending = {raised.id for raised in state.interrupts}
            if answers := {id_: a for id_, a in self.job.answers.items() if id_ in pending}:
                input, delivered = Command(resume=answers), set(answers)
        elif self._before_unreviewed_breakpoint(state):
            return self._breakpoint(state)

        while True:
            seen = await self._pass(input)
            if not seen.raised:
                return await self._ending(seen)
            questions = [
                question
                for namespace, raised in seen.raised.values()
                for question in binding.questions(
                    self.graph, raised, namespace, seen.states.get(namespace)
                )
            ]
            answers = self.host.ask(Answers(questions))
            if not answers:
                return Paused(questions)
            if delivered.issuperset(answers):
                return Failed("The graph asks the same question again, and ignores its answer.")
            input, delivered = Command(resume=answers), delivered | set(answers)

    async def _pass(self, input: Any) -> _Pass:
        seen = _Pass()
        if self.guard.halted:
            return seen
        self.guard = Guard(self.host)
        stream: Any = self.graph.astream(
            input,
            {**self.thread, "metadata": {_RUN_MARK: self.job.run_id}},
            stream_mode=["values", "updates"],
            subgraphs=True,
            # Otherwise a crash asks the model again, and its calls come back with new ids.
            durability="sync",
            control=self.control,
        )
        with hook.guarding(self.guard):
            try:
                async for path, mode, data in stream:
                    self._see(seen, "|".join(path), mode, data)
            finally:
                await self.guard.close()
        return seen

    def _see(self, seen: _Pass, namespace: str, mode: str, data: Any) -> None:
        if isinstance(data, Mapping) and _INTERRUPT in data:
            seen.at_breakpoint |= not data[_INTERRUPT]
            # A subagent's interrupt is streamed by each graph around it, the innermost first.
            for raised in data[_INTERRUPT]:
                seen.raised.setdefault(raised.id, (namespace, raised))
        elif mode == "values":
            seen.states[namespace] = data
            self.transcript.see(namespace, data)

    async def _ending(self, seen: _Pass) -> Ending:
        state = await self.graph.aget_state(self.thread)
        if seen.at_breakpoint and state.next:
            return self._breakpoint(state)
        if state.next:
            return Failed(f"The graph stopped before {', '.join(state.next)} without saying why.")
        output = seen.states.get("")
        match binding.messages_in(output):
            case [*_, AIMessage(invalid_tool_calls=[call, *_], tool_calls=[])]:
                problem = call["error"] or "its arguments are not valid JSON"
                return Failed(
                    f"The model's call of {call['name']} is broken: {problem}", Owner.MODEL
                )
        if isinstance(output, Mapping) and not isinstance(self.graph.output_channels, str):
            output = {key: output[key] for key in output if key in self.graph.output_channels}
        return Succeeded(values.plain(output))

    def _before_unreviewed_breakpoint(self, state: StateSnapshot) -> bool:
        """Going on from a checkpoint passes a breakpoint there, whether or not anyone saw it."""
        before = self.graph.interrupt_before_nodes
        may_stop = (
            before == "*"
            or any(node in before for node in state.next)
            or bool(self.graph.interrupt_after_nodes)
        )
        reviewed = state.config["configurable"]["checkpoint_id"] in self.job.passed_breakpoints
        return bool(state.next) and may_stop and not reviewed and not state.interrupts

    def _breakpoint(self, state: StateSnapshot) -> Paused:
        checkpoint_id = state.config["configurable"]["checkpoint_id"]
        return Paused([interrupts.at_breakpoint(checkpoint_id, state.next)])
