"""Mends one list of messages, so that every provider accepts it and it tells the truth.

Providers want each tool call answered, once, straight after the message that made it.
"""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from interlock.protocol.past_calls import Stored
from interlock.protocol.verdicts import Replay, Tell
from interlock.protocol.wire import Host, LostCall, Recall
from interlock.runtime.langgraph import histories
from interlock.runtime.langgraph.guard import proposals, provider_calls, results


@dataclass
class Mended:
    messages: list[Any] = field(default_factory=list)
    # The results that had been left out, whose commands may change the state too.
    restored: list[Stored] = field(default_factory=list)
    # By call id: the results that stand, whatever the next input says about the latest calls.
    settled: dict[str, ToolMessage] = field(default_factory=dict)


def mend(stored: list[Any], namespace: str, host: Host, offered: Collection[str]) -> Mended:
    """`offered` has the ids of the calls that the next input answers. An agent may end on a call
    on purpose, for its caller to answer, but a caller cannot overrule what is on record."""
    messages = [histories.as_message(item) for item in stored]
    found = _results_by_message(messages)
    last = max((i for i, m in enumerate(messages) if not isinstance(m, ToolMessage)), default=0)
    mended = Mended()
    for index, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            continue
        places = found.get(index, {})
        answers = {call_id: stored[place] for call_id, place in places.items()}
        for call_id, tool in _calls(message).items():
            if call_id in answers:
                continue
            known = host.ask(
                Recall(
                    call_key=proposals.call_key(namespace, messages, index, call_id),
                    proposal_id=proposals.proposal_id(namespace, messages, index, call_id),
                    is_offered=index == last and call_id in offered,
                )
            )
            if known:
                answers[call_id] = _result(known, tool, call_id)
            if isinstance(known, Replay):
                mended.restored.append(known.result)
        mended.messages += [stored[index], *answers.values()]
        if index == last:
            mended.settled = {id: histories.as_message(each) for id, each in answers.items()}
    return mended


def recalled(host: Host, proposal_id: str, call_key: str, tool: str, call_id: str) -> ToolMessage:
    known = host.ask(Recall(call_key=call_key, proposal_id=proposal_id))
    assert known, "Only a call whose result is offered may be left to that."
    return _result(known, tool, call_id)


def with_lost_calls(messages: list[Any], lost: Sequence[LostCall]) -> list[Any]:
    """Adds each call, and what became of it, as a turn of its own."""
    added: list[Any] = []
    for call in lost:
        proposal = {"name": call.tool, "args": call.args, "id": _id_of(call)}
        added.append(AIMessage("", tool_calls=[proposal], id=_id_of(call)))
        added.append(_result(call.known, call.tool, _id_of(call)))
    return [*messages, *added]


def continued(messages: list[Any], others: Sequence[list[Any]]) -> list[Any]:
    """Adds what a subgraph with a memory of its own had made of this conversation. The subgraph
    is given the conversation again, and knows those messages by their ids."""
    last = getattr(messages[-1], "id", None) if messages else None
    added: list[Any] = []
    for other in others:
        ids = [getattr(message, "id", None) for message in other]
        if last and last in ids:
            after = other[ids.index(last) + 1 :]
            added += [message for message in after if message not in added]
    return [*messages, *added]


def missing_from(stored: list[Any], lost: Sequence[LostCall]) -> list[LostCall]:
    messages = [histories.as_message(item) for item in stored]
    there = {
        name
        for index, message in enumerate(messages)
        for call_id in _calls(message)
        for name in (call_id, proposals.proposal_id("", messages, index, call_id))
    }
    return [call for call in lost if there.isdisjoint([call.proposal_id, _id_of(call)])]


def without_false_results(coming: list[Any], settled: dict[str, ToolMessage]) -> list[Any]:
    """The next input, less what it says about calls that have their result already."""
    messages = [histories.as_message(item) for item in coming]
    # A client that sends the whole history sends the call too, which then needs its result.
    resent = {call_id for message in messages for call_id in _calls(message)}
    last_places = {m.tool_call_id: i for i, m in enumerate(messages) if isinstance(m, ToolMessage)}
    kept = dict(enumerate(coming))
    for call_id, place in last_places.items():
        if call_id not in settled or _is_same_message(messages[place], settled[call_id]):
            continue
        if call_id in resent:
            kept[place] = settled[call_id]
        else:
            del kept[place]
    return list(kept.values())


def without_late_results(coming: list[Any], conversations: Sequence[list[Any]]) -> list[Any]:
    """The next input, less its results for calls that the conversation has long gone past.

    A chat client makes one up if it last saw the call before somebody else decided it.
    """
    stored = [histories.as_message(item) for each in conversations for item in each]
    messages = [histories.as_message(item) for item in coming]
    answered: set[str] = set()
    for message in [*stored, *(m for m in messages if not isinstance(m, ToolMessage))]:
        answered -= _calls(message).keys()
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
    known = {message.id for message in stored if isinstance(message, ToolMessage)} - {None}
    return [
        item
        for item, m in zip(coming, messages, strict=True)
        if not (isinstance(m, ToolMessage) and m.tool_call_id in answered and m.id not in known)
    ]


def _is_same_message(one: ToolMessage, other: ToolMessage) -> bool:
    return one.id is not None and (one.id, one.content) == (other.id, other.content)


def _id_of(call: LostCall) -> str:
    return f"call_{call.key[:24]}"


def _results_by_message(messages: list[Any]) -> dict[int, dict[str, int]]:
    """A result belongs to the latest call with its id before it. One with no call is left out."""
    callers: dict[str, int] = {}
    found: dict[int, dict[str, int]] = {}
    for index, message in enumerate(messages):
        callers |= dict.fromkeys([*_calls(message), *provider_calls.ids_in(message)], index)
        if isinstance(message, ToolMessage) and message.tool_call_id in callers:
            places = found.setdefault(callers[message.tool_call_id], {})
            places.setdefault(message.tool_call_id, index)
    return found


def _calls(message: Any) -> dict[str, str]:
    if not isinstance(message, AIMessage):
        return {}
    # Providers are sent a call whose arguments did not parse too, and want it answered.
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return {call["id"]: call["name"] or "" for call in calls if call["id"] is not None}


def _result(known: Replay | Tell, tool: str, call_id: str) -> ToolMessage:
    if isinstance(known, Tell):
        message = results.told(known, tool, call_id)
    else:
        message = results.healed(known.result, tool, call_id)
    message.id = str(uuid.uuid4())
    return message
