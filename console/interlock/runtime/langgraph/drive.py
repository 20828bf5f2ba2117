"""Runs a graph for one attempt, and says how that ended."""

import dataclasses
import traceback
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Interrupt

from interlock.protocol import endings, values, verdicts, wire
from interlock.protocol.endings import Ending, Failed, Lost, Paused
from interlock.protocol.interrupts import Question
from interlock.protocol.states import Owner
from interlock.protocol.values import Json
from interlock.protocol.wire import Host, Job
from interlock.runtime.langgraph import histories, run_config, versions
from interlock.runtime.langgraph.compensate import compensate
from interlock.runtime.langgraph.guard import binding, current, handover, interrupt_answers, results
from interlock.runtime.langgraph.guard.calls import HELD
from interlock.runtime.langgraph.guard.state import Guard, Meter
from interlock.runtime.langgraph.loading import factories
from interlock.runtime.langgraph.loading.declared import Declarations
from interlock.runtime.langgraph.loading.factories import Graph
from interlock.runtime.langgraph.loading.load import Loaded
from interlock.runtime.langgraph.patches import breakpoints, installing
from interlock.runtime.langgraph.persistence.checkpoints import RUN_MARK, Saver
from interlock.runtime.langgraph.persistence.connection_slots import Connection
from interlock.runtime.langgraph.persistence.heal import heal
from interlock.runtime.langgraph.persistence.rewind import rewind
from interlock.runtime.langgraph.persistence.store import Store
from interlock.runtime.langgraph.previewing import with_previews
from interlock.runtime.langgraph.streaming.callbacks import Listener
from interlock.runtime.langgraph.streaming.recording import Recorder
from interlock.runtime.langgraph.versions import RunControl

_INTERRUPT = "__interrupt__"


@dataclass
class _Pass:
    """What one pass of the graph showed. States and interrupts go with their namespace."""

    states: dict[str, Any] = field(default_factory=dict)
    raised: dict[str, tuple[str, Interrupt]] = field(default_factory=dict)
    breakpoints: list[Question] = field(default_factory=list)


def new_control() -> RunControl:
    """After its `request_drain()`, `drive` stops at the end of a step."""
    return RunControl()


async def drive(
    loaded: Loaded, job: Job, host: Host, database: Connection, control: RunControl
) -> Ending:
    recorder = Recorder(host, job, has_masks=bool(loaded.declarations.policy.masks))
    saver = Saver(database, recorder, job.thread_id)
    meter = Meter(recorder, recorder.count)
    driver = None
    try:
        store = Store(saver, job.attempt_id, loaded.embedder)
        async with _graph(loaded, job, saver, store) as graph:
            driver = _Driver(graph, loaded.declarations, job, meter, recorder, saver, control)
            # It raises nothing, so the factory gets no error to swallow or replace.
            ending = await driver.ending()
            recorder.close()
            if isinstance(ending, Paused) and not (saver.losses or meter.failure):
                ending = await with_previews(ending, graph, loaded.declarations, meter)
    except BaseException as error:
        if driver is None:
            ending = Failed(
                f"The agent's factory failed: {results.describe(error)}",
                trace=traceback.format_exc(),
            )
        else:
            # The graph's own ending stands when only its factory's clean-up has failed.
            traceback.print_exc()
    recorder.close()
    # These two outrank whatever the agent's code made of the exception that they raised.
    return Lost(saver.losses[0]) if saver.losses else meter.failure or ending


@asynccontextmanager
async def _graph(loaded: Loaded, job: Job, saver: Saver, ours: BaseStore) -> AsyncIterator[Graph]:
    source, config = loaded.sources[job.agent], run_config.config_of(job)
    async with factories.for_a_run(source, config, job.options.settings, ours) as graph:
        keeps_its_own = graph.store is not None and not isinstance(graph.store, InMemoryStore)
        yield graph.copy({"checkpointer": saver, "store": graph.store if keeps_its_own else ours})


class _Driver:
    def __init__(
        self,
        graph: Graph,
        declarations: Declarations,
        job: Job,
        meter: Meter,
        recorder: Recorder,
        saver: Saver,
        control: RunControl,
    ) -> None:
        self.graph, self.declarations, self.job = graph, declarations, job
        self.meter, self.host, self.saver, self.control = meter, meter.host, saver, control
        self.answers = dict(job.answers or {})
        self.guard = Guard(meter, declarations, self.answers)
        self.recorder = recorder
        # The next pass starts a step that nothing has begun, though it has no input.
        self.starts_afresh = False
        recorder.transcript.shows_all_it_keeps = isinstance(graph, CompiledStateGraph)
        self.thread: RunnableConfig = {"configurable": {"thread_id": job.thread_id}}

    async def ending(self) -> Ending:
        try:
            ending = await self._run()
            if isinstance(ending, Paused) and not self.recorder.last_step_shows_a_pause:
                self.recorder.pause(await self.graph.aget_state(self.thread))
        except versions.GraphDrained:
            return Lost("The worker is shutting down.")
        except binding.Unbindable as error:
            return Failed(str(error), Owner.MODEL)
        except run_config.BadContext as error:
            return Failed(str(error))
        except BaseException as error:
            if self.guard.held:
                # The agent's code has caught the guard's pause, and was stopped or failed on it.
                return Paused([], list(self.guard.held))
            return Failed(results.describe(error), trace=traceback.format_exc())
        return ending

    async def _run(self) -> Ending:
        # Only now, so that it finds the tools that the graph's factory has made.
        installing.install()
        if self.job.compensates:
            return await compensate(self.graph, self.guard, self.job.compensates)
        if self.job.rewind:
            await rewind(self.graph, self.saver, self.job, self.job.rewind)
            self.host.ask(wire.Rewound())
        saved = await self.saver.aget_tuple(self.thread)
        if saved is None or saved.metadata.get(RUN_MARK) != self.job.run_id:
            input = self.job.input
            if input is None:
                return Failed("The checkpoint that this run was to go on from is gone.")
            if saved:
                input = await heal(self.graph, self.job.thread_id, self.host, input, saved)
            return await self._until_ending(input, {})
        # An answer whose interrupt is no longer pending would answer the node's next one.
        pending = versions.pending_interrupt_ids(saved.pending_writes or [])
        due = {id: answer for id, answer in self.answers.items() if id in pending}
        self.saver.keep(saved)
        self.starts_afresh = self.job.rewind is not None
        return await self._until_ending(None, due)

    async def _until_ending(self, input: Any, due: dict[str, Json]) -> Ending:
        """Passes through the graph again for as long as it asks only what is decided already."""
        delivered: set[str] = set()
        refused: dict[str, str] = {}
        one_at_a_time = False
        while True:
            self.answers.update(due)
            try:
                seen = await self._pass(Command(resume=due) if due else input)
            except Exception as error:
                if not (due and versions.is_invalid_resume(error)):
                    raise
                # A validator that no JSON Schema shows has refused an answer, which was not saved.
                one_at_a_time = len(due) > 1 or one_at_a_time
                for interrupt_id in due:
                    del self.answers[interrupt_id]
                    if len(due) == 1:
                        refused[interrupt_id] = results.describe_invalid(error)
                due = {}
                continue
            delivered.update(due)
            input, held = None, list(self.guard.held)
            questions = [*self._questions(seen, refused), *seen.breakpoints]
            if not questions:
                return Paused([], held) if held else await self._ending(seen)
            if problem := interrupt_answers.unanswerable(self.guard, questions):
                return Failed(problem)
            may_be_decided = self.declarations.policy.rules or not self.job.is_first
            answers = self.host.ask(wire.Answers(questions)) if may_be_decided else {}
            if isinstance(answers, verdicts.Halt):
                self.meter.halt(answers)
            if not answers:
                return Paused(questions, held)
            if delivered.issuperset(answers):
                return Failed("The graph asks the same question again, and ignores its answer.")
            due = dict(list(answers.items())[: 1 if one_at_a_time else None])

    def _questions(self, seen: _Pass, refused: dict[str, str]) -> list[Question]:
        questions = []
        for namespace, raised in seen.raised.values():
            # A tool that asks by itself is past the guard, so its question binds to no call.
            state = None if raised.id in self.guard.asked else seen.states.get(namespace)
            questions += binding.questions(self.graph, self.declarations, raised, namespace, state)
        return [dataclasses.replace(q, problem=refused.get(q.interrupt_id, "")) for q in questions]

    async def _pass(self, input: Any) -> _Pass:
        seen = _Pass()
        self.guard = Guard(self.meter, self.declarations, self.answers)
        self.guard.admit(inside_a_tool=False)
        stream: Any = self.graph.astream(
            input,
            self._config(),
            context=run_config.context_of(self.job, self.graph),
            stream_mode=self.recorder.modes,
            subgraphs=True,
            # Otherwise a crash asks the model again, and its calls come back with new ids.
            durability="sync",
            **versions.drained_by(self.control),
        )
        passed = self.job.passed_breakpoints
        with current.guarding(self.guard), breakpoints.watching(passed) as seen.breakpoints:
            try:
                async with aclosing(stream):
                    async for path, mode, data in stream:
                        self._see(seen, "|".join(path), mode, data)
                self.recorder.commit()
                self.guard.cancel_abandoned()
            except (TimeoutError, versions.NodeTimeoutError):
                self.guard.cancel_abandoned()
                raise
            finally:
                await self.guard.close()
        return seen

    def _config(self) -> RunnableConfig:
        config = run_config.config_of(self.job)
        if "events" in self.job.stream_modes:
            config["callbacks"] = [Listener(lambda event: self.recorder.see("", "events", event))]
        if self.starts_afresh:
            # Otherwise a subgraph that keeps its own history would resume, and ignore its input.
            config["configurable"]["__pregel_resuming"] = False
            self.starts_afresh = False
        return config

    def _see(self, seen: _Pass, namespace: str, mode: str, data: Any) -> None:
        is_state = mode in ("values", "updates") and isinstance(data, Mapping)
        if is_state and isinstance(data.get(_INTERRUPT), tuple):
            # A subagent's interrupt is streamed by each graph around it, the innermost first.
            for raised in data[_INTERRUPT]:
                if raised.id != HELD:
                    seen.raised.setdefault(raised.id, (namespace, raised))
            return
        if mode == "values":
            seen.states[namespace] = data
        self.recorder.see(namespace, mode, data)

    async def _ending(self, seen: _Pass) -> Ending:
        step = self.recorder.last_step
        if (not step or step.tasks) and (
            unfinished := (await self.graph.aget_state(self.thread)).next
        ):
            return Failed(f"The graph stopped before {', '.join(unfinished)} without saying why.")
        handover.after_pass(self.guard)
        output = seen.states.get("")
        match next(iter(histories.histories_in(output).values()), []):
            case [*_, AIMessage(invalid_tool_calls=[call, *_], tool_calls=[])]:
                problem = call["error"] or "its arguments are not valid JSON"
                return Failed(
                    f"The model's call of {call['name']} is broken: {problem}", Owner.MODEL
                )
        if isinstance(output, Mapping) and not isinstance(self.graph.output_channels, str):
            output = {key: output[key] for key in output if key in self.graph.output_channels}
        return endings.Succeeded(values.plain(output))
