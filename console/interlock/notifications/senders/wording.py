"""A notice as a title and a few lines, for mail and chat."""

import re
from datetime import UTC

from interlock.protocol.decisions import DecisionType
from interlock.protocol.notices import CLOSINGS, Event, Notice
from interlock.protocol.states import ReviewKind

# Every service has its own markup and its own escapes, so this lists what is safe in all of them.
# A dot would make a link of "example.com", and an underscore at a word's edge is emphasis.
_WORD = re.compile(r"[^\W_]+(?:[_-][^\W_]+)*")
_LONGEST = 80
# A program can match on such a name, and may pass it on to a chat.
_TOOL_NAME = re.compile(r"[\w:-]{1,128}", re.ASCII)
_ENDINGS = {
    Event.RUN_SUCCEEDED: "succeeded",
    Event.RUN_FAILED: "failed",
    Event.RUN_CANCELLED: "was cancelled",
}
_DECISIONS: dict[str, str] = {
    DecisionType.APPROVE: "Approved",
    DecisionType.EDIT: "Edited and approved",
    DecisionType.RESPOND: "Answered",
    DecisionType.REJECT: "Rejected",
    DecisionType.HAPPENED: "It happened",
    DecisionType.DID_NOT_HAPPEN: "It did not happen",
    DecisionType.GIVE_UP: "Given up",
}


def inert(text: str) -> str:
    """A model's text, as words that cannot mention, link, format or start a new line."""
    words = " ".join(_WORD.findall(text))
    return words if len(words) <= _LONGEST else words[:_LONGEST].rstrip("_- ") + "…"


def tool_name(text: str) -> str:
    """For programs, which get an ordinary name as it is."""
    return text if _TOOL_NAME.fullmatch(text) else inert(text)


def title(notice: Notice) -> str:
    if notice.is_outside and notice.event == Event.RUN_SUCCEEDED:
        return f"A run of {notice.agent} was closed after an hour without calls"
    if notice.review is None:
        return f"A run of {notice.agent} {_ENDINGS[notice.event]}"
    tool = inert(notice.review.tool) or "a tool"
    if notice.event == Event.OUTCOME_UNKNOWN:
        return f"Unknown outcome: {notice.agent} called {tool}"
    asks = {
        ReviewKind.QUESTION.value: "has a question",
        ReviewKind.BREAKPOINT.value: "waits at a breakpoint",
        ReviewKind.UNKNOWN_OUTCOME.value: f"may have run {tool}",
    }.get(notice.review.kind, f"asks to run {tool}")
    if notice.event == Event.REVIEW_HANDED_OVER:
        return f"Handed to {inert(notice.review.handed_to)}: {notice.agent} {asks}"
    if notice.event == Event.REVIEW_DECIDED:
        return f"{_DECISIONS[notice.review.decision]}: {notice.agent} {asks}"
    if notice.event == Event.REVIEW_EXPIRED:
        return f"Expired: {notice.agent} {asks}"
    if notice.event == Event.REVIEW_ESCALATED:
        return f"Escalated: {notice.agent} {asks}"
    return f"{'Review' if notice.review.version == 1 else 'Review an edit'}: {notice.agent} {asks}"


def body(notice: Notice) -> str:
    return "\n".join([*_facts(notice), f"{_invitation(notice)}: {notice.link}"])


def markdown(notice: Notice) -> str:
    return "\n\n".join([*_facts(notice), f"[{_invitation(notice)}]({notice.link})"])


def _invitation(notice: Notice) -> str:
    return "Open the card" if notice.review else "Open the run"


def _whereabouts(notice: Notice) -> str:
    if notice.review:
        door = f"the MCP server {inert(notice.server)}" if notice.server else "the call API"
        return f"The agent runs elsewhere, and calls through {door}."
    if notice.event == Event.RUN_SUCCEEDED:
        return "The agent runs elsewhere, so Interlock does not know whether it succeeded."
    return "The agent runs elsewhere, and was not stopped. Only its calls are refused."


def _facts(notice: Notice) -> list[str]:
    lines = [_whereabouts(notice)] if notice.is_outside else []
    if (review := notice.review) is None:
        return lines
    if notice.event == Event.OUTCOME_UNKNOWN:
        lines.append("Nobody knows whether it took effect. It needs an operator.")
    if review.handed_by:
        lines.append(f"Handed over by: {inert(review.handed_by)}")
    if review.decided_by:
        lines.append(f"Decided by: {inert(review.decided_by)}")
    if review.edited_by:
        lines.append(f"Edited by: {inert(review.edited_by)}")
    if review.rules:
        lines.append(f"Rule: {', '.join(review.rules)}")
    if review.groups:
        lines.append(f"For: {' or '.join(review.groups)}")
    if review.expires_at and notice.event not in CLOSINGS:
        lines.append(f"Expires: {review.expires_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC")
    return lines
