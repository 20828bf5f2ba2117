"""Keeps LangChain's and deepagents' shell tools honest about timeouts and pauses.

`ShellToolMiddleware` loses its process at every pause, and would run each later command in a new
shell in the workspace's root. Here the shell's state is saved after each command, and a new shell
gets it back before it runs anything. Where that fails, the command does not run.
"""

import dataclasses
import inspect
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.postgres import PostgresSaver

from interlock.runtime.langgraph import versions
from interlock.runtime.langgraph.guard import shell_state
from interlock.runtime.langgraph.guard.shell_state import State

_LANGCHAIN = "langchain.agents.middleware.shell_tool"
_DEEPAGENTS = "deepagents.middleware.filesystem"
_TIMED_OUT = "The command timed out. It may have done all of its work, or a part, or none."
_TEMPORARY = "temporary folder"


def timed_out(tool: BaseTool, result: object) -> str:
    """Why the outcome is unknown, if this is a shell's ordinary result for a timeout."""
    function = getattr(tool, "func", None)
    if not (function and isinstance(result, ToolMessage)):
        return ""
    module = getattr(function, "__module__", "")
    if module == _LANGCHAIN and (result.artifact or {}).get("timed_out"):
        return _TIMED_OUT
    if module == _DEEPAGENTS and versions.exit_code_in(result) == 124:
        return "" if _exited_by_itself(function, result) else _TIMED_OUT
    return ""


def _exited_by_itself(execute: Callable[..., Any], result: ToolMessage) -> bool:
    """deepagents gives a timeout the exit code 124, which a command may choose too. Its local shell
    adds a line after the output of a command that ended, and drops the output of one that did not.
    Other backends give no such sign."""
    middleware = inspect.getclosurevars(inspect.unwrap(execute)).nonlocals.get("self")
    backend = getattr(middleware, "backend", None)
    backend = getattr(backend, "default", backend)
    is_local = any(kind.__name__ == "LocalShellBackend" for kind in type(backend).__mro__)
    return is_local and "\n\nExit code: 124\n" in result.text


@dataclass(frozen=True, kw_only=True)
class _Record:
    """What the commands so far have changed, since the shell's startup commands."""

    # The latest call, and the changes on each side of it. `after` is None until they are read.
    call: str = ""
    before: State | None = None
    after: State | None = field(default_factory=dict)
    # The graph's step in which the model is told of a loss, and what it is told.
    refused_at: int | None = None
    refusal: str = ""


class _Shell:
    """One agent's shell, for one pass of the graph."""

    def __init__(self, middleware: Any, state: Any, config: RunnableConfig, is_new: bool) -> None:
        self.middleware, self.resources = middleware, middleware._create_resources()
        self._saver = config["configurable"].get("__pregel_checkpointer")
        self._place = _place(config)
        self._lock = threading.Lock()
        self._start = self._read() or {}
        self._has_run = False
        # Whether the live process is the one that the record describes.
        self._is_current = is_new
        self._record = _Record() if is_new else self._load(state)
        if is_new:
            self._save(self._record)

    def run(self, payload: dict[str, Any], call_id: str | None, body: Callable[[], Any]) -> Any:
        step = ensure_config()["metadata"].get("langgraph_step")
        call = f"{step}:{call_id}"
        with self._lock:
            if payload.get("restart"):
                result = body()
                self._start_again()
                self._save(_Record(after=self._changes()))
                return result
            # A call comes again, to a new process, when somebody has said that it did not happen.
            is_rerun = call == self._record.call and not self._is_current
            before = self._record.before if is_rerun else self._record.after
            if not self._is_current and (lost := self._restore(before)):
                self._restart()
                refusal = self._refusal(lost)
                self._save(_Record(after=self._changes(), refused_at=step, refusal=refusal))
            # The calls beside the refused one were also written for the shell that is gone.
            if self._record.refusal and self._record.refused_at == step:
                return self.middleware._format_tool_message(
                    self._record.refusal, call_id, status="error"
                )
            self._save(_Record(call=call, before=before, after=None))
            self._is_current, self._has_run = False, True
            process = self.resources.session._process
            result = body()
            # After a timeout the middleware has put a new process in its place.
            if self.resources.session._process is process:
                self._is_current = True
                self._save(_Record(call=call, before=before, after=self._changes()))
            return result

    def _restore(self, wanted: State | None) -> list[str]:
        """Puts the state back. Returns the names of the parts that are not as they were."""
        if wanted is None:
            return ["whatever its last command changed"]
        if self._has_run:
            self._restart()
        now = self._start
        if shell_state.changes(now, now | wanted):
            with suppress(shell_state.Gone):
                shell_state.restore(self.resources.session, self._start, wanted)
            now = self._read() or {}
        lost = [name for name, text in wanted.items() if now.get(name) != text]
        self._is_current = not lost
        return lost

    def _restart(self) -> None:
        self.resources.session.restart()
        self.middleware._run_startup_commands(self.resources.session)
        self._start_again()

    def _start_again(self) -> None:
        """A restart keeps the temporary folder, so what commands have put there is still theirs."""
        kept = {name: text for name, text in self._start.items() if name == _TEMPORARY}
        self._is_current = True
        self._start = (self._read() or {}) | kept

    def _read(self) -> State | None:
        try:
            state = shell_state.read(self.resources.session)
        except shell_state.Gone:
            self._is_current = False
            return None
        if state and self.resources.tempdir:
            state[_TEMPORARY] = shell_state.files_in(self.resources.session._workspace)
        return state

    def _changes(self) -> State | None:
        if (now := self._read()) is None:
            return None
        found = shell_state.changes(self._start, now)
        if not self.resources.tempdir:
            # The workspace's root may be another after a deploy.
            return found | {name: now[name] for name in ("folder", "real folder")}
        folder = self.resources.tempdir.name
        if any(folder in (text or "") for name, text in found.items() if name != "variable OLDPWD"):
            found[_TEMPORARY] = folder
        return found

    def _refusal(self, lost: list[str]) -> str:
        names = ", ".join(dict.fromkeys(name.removeprefix("real ") for name in lost))
        return (
            "This command was not executed. The shell's process had ended, and this could not be "
            f"restored: {names}. A new shell has started in {self._start.get('folder')}. "
            "Send the command again, together with whatever it needs, such as a `cd`."
        )

    # The record is a checkpoint in a namespace of its own: it is written behind the attempt's
    # fence, shown on no page, and deleted with its thread.

    def _load(self, state: Any) -> _Record:
        # Not the saver's own method, which would take this read for the start of a subagent.
        if isinstance(self._saver, PostgresSaver) and (
            saved := PostgresSaver.get_tuple(self._saver, self._config())
        ):
            return _Record(**json.loads(saved.checkpoint["channel_values"]["shell"]))
        # An earlier release kept no record, so the run's commands may have changed anything.
        turn = takewhile(lambda message: message.type != "human", state["messages"][::-1])
        has_run = any(message.name == self.middleware._tool_name for message in turn)
        return _Record(after=None if has_run else {})

    def _save(self, record: _Record) -> None:
        self._record = record
        if isinstance(self._saver, PostgresSaver):
            checkpoint = empty_checkpoint()
            checkpoint["id"] = "shell"
            checkpoint["channel_values"] = {"shell": json.dumps(dataclasses.asdict(record))}
            self._saver.put(self._config(), checkpoint, {}, {})

    def _config(self) -> RunnableConfig:
        thread_id, namespace = self._place
        return {"configurable": {"thread_id": thread_id, "checkpoint_ns": f"shell of|{namespace}"}}


_shells: dict[tuple[str, str], _Shell] = {}
_opening = threading.Lock()


def _place(config: RunnableConfig) -> tuple[str, str]:
    """The thread, and the namespace of the agent's graph in it."""
    task = str(config["metadata"].get("langgraph_checkpoint_ns", ""))
    return str(config["configurable"].get("thread_id")), task.rpartition("|")[0]


def resources_of(middleware: Any, state: Any) -> Any:
    """The agent's shell, as the middleware's own record of a process."""
    config = ensure_config()
    is_new = str(config["metadata"].get("langgraph_node")).endswith(".before_agent")
    with _opening:
        # Two of these middlewares in one agent share a shell, as they do without Interlock.
        if is_new and state.get("shell_session_resources"):
            return state["shell_session_resources"]
        if is_new or _place(config) not in _shells:
            _shells[_place(config)] = _Shell(middleware, state, config, is_new)
        return _shells[_place(config)].resources


def run(resources: Any, payload: Any, call_id: str | None, command: Callable[[], Any]) -> Any:
    shell = _shells.get(_place(ensure_config()))
    # A subclass may look after its own process.
    if shell is None or shell.resources is not resources:
        return command()
    return shell.run(payload, call_id, command)


def close() -> None:
    """Ends the shells of the pass. The next pass may be in another process, so none is kept."""
    while _shells:
        versions.end_shell(_shells.popitem()[1].resources)
