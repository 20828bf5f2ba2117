"""Takes out of a run's input what a client has added to the user's own messages."""

from uuid import UUID

from interlock.models import Person, Run
from interlock.protocol import masks
from interlock.protocol.states import RunStatus
from interlock.protocol.values import Json
from interlock.runs import thread_states
from interlock.runs.threads import get_thread

# How the id of a tool result begins that Agent Chat UI has made up.
_MADE_UP = "do-not-render-"


def without_ids(input: Json) -> Json:
    """A parent graph's node makes its messages anew each time that it is replayed."""
    messages = [
        each | {"id": None} if isinstance(each, dict) else each for each in _messages_in(input)
    ]
    return input | {"messages": messages} if messages else input


def without_masked_history(person: Person, thread_id: UUID, input: Json) -> Json:
    """Clients send the history back. The thread has these messages, with their real values."""
    if not masks.placeholders(_messages_in(input)):
        return input
    stored = _messages_in(thread_states.latest_values(get_thread(person, thread_id).pk))
    known = {_id_of(each) for each in stored} - {""}
    kept = [
        each
        for each in input["messages"]
        if not (masks.placeholders(each) and _id_of(each) in known)
    ]
    return input | {"messages": kept}


def without_made_up_results(thread_id: UUID, input: Json) -> Json:
    """Agent Chat UI answers each open call with "Successfully handled tool call."

    That suits a graph which ends on a call, for the page to show. After a cancel or a failure it
    would tell the model that a payment was made, so healing must answer the call instead.
    """
    messages = _messages_in(input)
    kept = [each for each in messages if not _is_made_up(each)]
    if len(kept) == len(messages):
        return input
    runs = Run.objects.filter(thread=thread_id, compensates=None).order_by("created_at")
    if runs.values_list("status", flat=True).last() in (None, RunStatus.SUCCEEDED):
        return input
    return input | {"messages": kept}


def _is_made_up(message: Json) -> bool:
    return _id_of(message).startswith(_MADE_UP) and message.get("type") == "tool"


def _id_of(message: Json) -> str:
    return str(message.get("id") or "") if isinstance(message, dict) else ""


def _messages_in(state: Json) -> list[Json]:
    found = state.get("messages") if isinstance(state, dict) else None
    return found if isinstance(found, list) else []
