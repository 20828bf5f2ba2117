"""The calls that models have proposed, and which of them a call at the guard carries out.

A hand-written node may call a tool with a proposal's arguments alone, or not use the guard at all.
So proposals are read from the model's reply, and whatever then runs is matched to them.
"""

import enum
import json
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.tools import BaseTool

from interlock.protocol import values
from interlock.protocol.values import Json
from interlock.protocol.wire import Proposed


class Fit(enum.IntEnum):
    """How surely a call of the proposed tool is the proposed call."""

    NONE = 0
    SAME_TOOL = 1
    MORE_ARGUMENTS = 2
    SAME_ARGUMENTS = 3
    SAME_CALL_ID = 4


@dataclass(kw_only=True, eq=False)
class Proposal:
    # The same in every graph that its message is passed to.
    id: str
    # The call's key, if a tool node of this graph runs it. Reviews at a gate have it too.
    key: str
    call_id: str
    name: str
    args: Json
    # The very objects that it had when it was first seen.
    first_args: dict[str, Any] = field(default_factory=dict)
    # Of the graph, and of the guarded call inside which that graph runs.
    namespace: str
    outer_key: str = ""
    # The key of the state that holds its message. Empty while it is only in the model's reply.
    channel: str = ""
    # The task that got the model's reply. Empty if it was first seen in a state.
    asked_in: str = ""
    # The id that it had in the model's reply, if a node has copied that into another message.
    copy_of: str = ""

    # Worked out when hand-written code first gets it.
    is_handed_over: bool = False
    is_guardable: bool = False
    has_tool_node: bool = False
    is_safe_to_repeat: bool = False
    tools: Sequence[BaseTool] = ()

    # The key of the call that has brought it to the guard.
    taken_by: str = ""
    fit: Fit = Fit.NONE
    # Middleware has kept it from the guard, and raised an error that leaves its outcome open.
    is_in_doubt: bool = False

    @property
    def could_be_repeated(self) -> bool:
        """No journal would stop a node that runs again from carrying it out twice."""
        has_journal = self.is_guardable or bool(self.taken_by)
        return self.is_handed_over and not (has_journal or self.is_safe_to_repeat)

    def for_worker(self) -> Proposed:
        return Proposed(
            id=self.id,
            key=self.key,
            namespace=self.namespace,
            tool=self.name,
            args=self.args,
            copy_of=self.copy_of,
        )

    def fit_of(self, call_id: str | None, args: Json) -> Fit:
        if call_id:
            return Fit.SAME_CALL_ID if call_id == self.call_id else Fit.NONE
        if args == self.args:
            return Fit.SAME_ARGUMENTS
        has_all = all(name in args and args[name] == self.args[name] for name in self.args)
        return Fit.MORE_ARGUMENTS if has_all else Fit.SAME_TOOL


def call_key(namespace: str, messages: Sequence[Any], index: int, call_id: str) -> str:
    """Call ids alone will not do: models reuse them across turns, and some send none."""
    return values.digest([namespace, messages[index].id or index, call_id])[:32]


def proposal_id(namespace: str, messages: Sequence[Any], index: int, call_id: str) -> str:
    return call_key("" if messages[index].id else namespace, messages, index, call_id)


def made_by(namespace: str, messages: Sequence[Any], index: int) -> Iterator[Proposal]:
    """The proposals of one message of the model."""
    seen: list[str] = []
    for call in messages[index].tool_calls or _function_calls(messages[index]):
        call_id = call["id"] or ""
        unique = f"{call_id}#{len(seen)}" if call_id in seen else call_id
        seen.append(call_id)
        yield Proposal(
            id=proposal_id(namespace, messages, index, unique),
            key=call_key(namespace, messages, index, unique),
            call_id=call_id,
            name=call["name"],
            args=values.plain(call["args"]),
            first_args=dict(call["args"]),
            namespace=namespace,
        )


def _function_calls(reply: AIMessage) -> list[ToolCall]:
    """OpenAI's older form, which has one call and no id. LangChain leaves it unparsed."""
    call = reply.additional_kwargs.get("function_call")
    if not isinstance(call, dict) or not call.get("name"):
        return []
    try:
        args = json.loads(call.get("arguments") or "{}", strict=False)
    except (TypeError, ValueError):
        args = None
    args = args if isinstance(args, dict) else {"__arg1": call["arguments"]}
    return [ToolCall(name=call["name"], args=args, id=None)]


class Proposals:
    """Those that are still open."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, str], Proposal] = {}
        self._lock = threading.Lock()

    def of_graph(self, namespace: str) -> list[Proposal]:
        return [each for each in self.all() if each.namespace == namespace]

    def all(self) -> list[Proposal]:
        return list(self._open.values())

    def add(self, new: Proposal) -> Proposal:
        """One that is known already keeps what is known of it, and gets today's arguments."""
        known = self._open.setdefault((new.namespace, new.id), new)
        known.args, known.channel = new.args, new.channel
        return known

    def close(self, proposal: Proposal) -> None:
        self._open.pop((proposal.namespace, proposal.id), None)

    def take(
        self, *, key: str, task: str, outer_key: str, name: str, call_id: str | None, args: Json
    ) -> Proposal | None:
        """The proposal that this call carries out. It takes one from a call that fits it less."""
        with self._lock:
            candidates = [
                each
                for each in self.all()
                if (each.name, each.outer_key) == (name, outer_key)
                and (not each.namespace or task.startswith(f"{each.namespace}|"))
            ]
            if own := next((each for each in candidates if each.taken_by == key), None):
                return own
            free = [each for each in candidates if each.fit_of(call_id, args) > each.fit]
            if not free:
                return None
            best = max(free, key=lambda p: (p.fit_of(call_id, args), len(p.namespace), p.channel))
            best.taken_by, best.fit = key, best.fit_of(call_id, args)
            return best
