"""A notice as a title and a few lines, for mail and chat."""

import re
from datetime import UTC

from interlock.protocol.notices import Event, Notice
from interlock.protocol.states import ReviewKind

# Every service has its own markup and its own escapes, so this lists what is safe in all of them.
# A dot would make a link of "example.com", and an underscore at a word's edge is emphasis.
_WORD = re.compile(r"[^\W_]+(?:[_-][^\W_]+)*")
_LONGEST = 80


def inert(text: str) -> str:
    """A model's text, as words that cannot mention, link, format or start a new line."""
    words = " ".join(_WORD.findall(text))
    return words if len(words) <= _LONGEST else words[:_LONGEST].rstrip("_- ") + "…"


def title(notice: Notice) -> str:
    if notice.review is None:
        return f"A run of {notice.agent} failed"
    tool = inert(notice.review.tool) or "a tool"
    if notice.event == Event.OUTCOME_UNKNOWN:
        return f"Unknown outcome: {notice.agent} called {tool}"
    asks = {
        ReviewKind.QUESTION.value: "has a question",
        ReviewKind.BREAKPOINT.value: "waits at a breakpoint",
    }.get(notice.review.kind, f"asks to run {tool}")
    if notice.event == Event.REVIEW_ESCALATED:
        return f"Escalated: {notice.agent} {asks}"
    return f"{'Review' if notice.review.version == 1 else 'Review an edit'}: {notice.agent} {asks}"


def body(notice: Notice) -> str:
    return "\n".join([*_facts(notice), f"{_invitation(notice)}: {notice.link}"])


def markdown(notice: Notice) -> str:
    return "\n\n".join([*_facts(notice), f"[{_invitation(notice)}]({notice.link})"])


def _invitation(notice: Notice) -> str:
    return "Open the card" if notice.review else "Open the run"


def _facts(notice: Notice) -> list[str]:
    if (review := notice.review) is None:
        return []
    lines = []
    if notice.event == Event.OUTCOME_UNKNOWN:
        lines.append("Nobody knows whether it took effect. It needs an operator.")
    if review.edited_by:
        lines.append(f"Edited by: {inert(review.edited_by)}")
    if review.rules:
        lines.append(f"Rule: {', '.join(review.rules)}")
    if review.groups:
        lines.append(f"For: {' or '.join(review.groups)}")
    if review.expires_at:
        lines.append(f"Expires: {review.expires_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC")
    return lines
