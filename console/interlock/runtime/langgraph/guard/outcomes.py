"""What a tool's result or error says about whether its call took effect."""

import hashlib
from dataclasses import dataclass
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, ParentCommand

from interlock.protocol import error_classes, long_errors
from interlock.protocol.error_classes import Evidence
from interlock.protocol.past_calls import Stored
from interlock.protocol.states import EffectKind, EffectStatus
from interlock.protocol.wire import Finish
from interlock.runtime.langgraph.guard import results, shells
from interlock.runtime.langgraph.guard.state import Halted
from interlock.runtime.langgraph.versions import is_invalid_resume
from interlock.sdk.declarations import Declaration


@dataclass(frozen=True)
class Outcome:
    """A `status` that is still `started` means that the tool has paused."""

    status: EffectStatus
    result: Stored | None = None
    error: str = ""
    # The agent's code gets the error although the outcome is unknown.
    reaches_the_agent: bool = False
    # Of the message in its result, if there is one. The whole result also has the call's id.
    digest: str = ""

    def as_finish(self, effect_id: str) -> Finish:
        return Finish(
            effect_id=effect_id,
            status=self.status,
            result=self.result,
            error=long_errors.shortened(self.error),
            result_digest=self.digest or _digest(self.result[1] if self.result else b""),
        )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def of_result(result: Any, tool: BaseTool | None, call_id: str | None) -> Outcome:
    if tool and (reason := shells.timed_out(tool, result)):
        return Outcome(EffectStatus.UNKNOWN, error=reason)
    message = results.message_in(result, call_id)
    if message and message.status == "error":
        return Outcome(EffectStatus.FAILED, error=str(message.text))
    digest = _digest(str(message.content).encode(errors="replace")) if message else ""
    return Outcome(EffectStatus.SUCCEEDED, results.dump(result), digest=digest)


def of_error(
    error: BaseException, declaration: Declaration, raised: BaseException | None = None
) -> Outcome:
    """`error` is the cause, and `raised` is what the caller would get, if anything."""
    if isinstance(error, ParentCommand):
        return Outcome(EffectStatus.SUCCEEDED, results.dump(results.Raised(error.args[0])))
    if _is_a_pause(error):
        return Outcome(EffectStatus.STARTED)
    if not isinstance(error, Exception):
        cause = type(error).__name__
        return Outcome(EffectStatus.UNKNOWN, error=f"The tool was cut short by {cause}.")
    said, kept = results.describe(error), results.dump_error(raised) if raised else None
    if error_classes.evidence(error) == Evidence.IN_DOUBT:
        return Outcome(EffectStatus.UNKNOWN, error=said)
    if is_unknown(error, declaration):
        # The agent's code may know this error well, and have another way to go. Only a second try
        # at the same call has to wait for a person.
        return Outcome(EffectStatus.UNKNOWN, kept, said, reaches_the_agent=True)
    return Outcome(EffectStatus.FAILED, kept, said)


def is_unknown(error: BaseException, declaration: Declaration) -> bool:
    """An error that nobody recognises does not clear a call that cannot be undone."""
    if _is_a_pause(error):
        return False
    found = error_classes.evidence(error)
    is_irreversible = declaration.kind == EffectKind.IRREVERSIBLE
    return found == Evidence.IN_DOUBT or (found == Evidence.UNRECOGNISED and is_irreversible)


def _is_a_pause(error: BaseException) -> bool:
    return isinstance(error, GraphBubbleUp | Halted) or is_invalid_resume(error)
