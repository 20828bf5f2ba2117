"""What the gateway wants of a worker, and the reply. A result is as MCP writes it."""

import json
from dataclasses import dataclass
from enum import StrEnum

from interlock.protocol.outside import Answer, Verdict
from interlock.protocol.values import Json

NOT_RUN = "The tool was not executed."
_AGAIN = "Make the same call again later, with the same arguments, to get its outcome."


@dataclass(frozen=True, kw_only=True)
class Wanted:
    service: str
    token_id: str
    server: str
    thread: str
    # None asks for the list of tools.
    tool: str | None = None
    args: Json = None


class Stage(StrEnum):
    # The call is over once a caller has had this result.
    FINAL = "final"
    # The result is all there is to say, and ends no call.
    SAID = "said"
    # With these two, the result is for a caller that can wait no longer.
    PENDING = "pending"
    IN_FLIGHT = "in_flight"
    # With these, the result is the text of an error.
    NO_SUCH_TOOL = "no_such_tool"
    TOO_MANY = "too_many"
    UNAVAILABLE = "unavailable"


@dataclass(frozen=True)
class Reply:
    stage: Stage
    result: Json
    review_id: str | None = None
    # For `IN_FLIGHT`: it waits behind an identical call, and has not started itself.
    is_about_twin: bool = False


def dumped(message: Wanted | Reply) -> str:
    return json.dumps(vars(message))


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def error(text: str) -> Json:
    return {"content": [text_block(text)], "isError": True}


def not_run(why: str) -> Reply:
    return Reply(Stage.SAID, error(f"{why} {NOT_RUN}"))


def stand_in(text: str) -> Reply:
    """Words in place of a result. A client holds all but an error to the tool's output schema."""
    return Reply(Stage.FINAL, error(text))


def reply_to(answer: Answer) -> Reply:
    """For every verdict but `proceed`."""
    match answer.verdict:
        case Verdict.PENDING:
            words = f"PENDING_APPROVAL: {answer.message} {_AGAIN}"
            return Reply(Stage.PENDING, error(words), review_id=str(answer.review_id))
        case Verdict.IN_FLIGHT:
            words = f"IN_FLIGHT: an identical call is still running. {_AGAIN}"
            return Reply(Stage.IN_FLIGHT, error(words), is_about_twin=answer.is_about_twin)
        case Verdict.UNKNOWN:
            return Reply(Stage.SAID, error(answer.message))
        case Verdict.ALREADY_EXECUTED:
            return _earlier(answer)
    return stand_in(answer.message)


def _earlier(answer: Answer) -> Reply:
    if not isinstance(answer.result, dict):
        return stand_in(f"{answer.message} {answer.result or ''}".strip())
    if not answer.is_about_twin:
        return Reply(Stage.FINAL, answer.result)
    # As an error, since some clients show a model only the structured part of any other result.
    note = text_block(f"{answer.message} It was not run again. This was the result:")
    return Reply(Stage.FINAL, {"content": [note, *answer.result["content"]], "isError": True})
