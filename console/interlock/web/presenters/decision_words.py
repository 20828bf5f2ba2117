"""Puts a decision into the few words of a table's row."""

import json
from dataclasses import dataclass

from interlock.audit import decisions
from interlock.audit.decision_rows import Row, Unused
from interlock.protocol import values
from interlock.protocol.decisions import DecisionType
from interlock.protocol.states import EffectStatus, ReviewKind
from interlock.protocol.values import Json

_LONGEST_VALUE = 60
_ABSENT = object()
# Each icon and tone. Any other verdict or outcome is shown plainly.
_LOOKS: dict[str, tuple[str, str]] = {
    DecisionType.APPROVE: ("check", "succeeded"),
    DecisionType.EDIT: ("pencil", "running"),
    DecisionType.REJECT: ("x", "failed"),
    DecisionType.RESPOND: ("message-square", ""),
    "expired": ("clock", "waiting"),
    "withdrawn": ("ban", ""),
    "granted": ("user-check", ""),
    "allowed": ("shield-check", ""),
    EffectStatus.STARTED: ("loader", ""),
    EffectStatus.SUCCEEDED: ("circle-check", "succeeded"),
    EffectStatus.FAILED: ("circle-x", "failed"),
    EffectStatus.UNKNOWN: ("triangle-alert", "waiting"),
}


@dataclass(frozen=True)
class Badge:
    words: str
    icon: str
    tone: str


_UNUSED = {
    Unused.UNCOLLECTED: Badge("Not collected yet", "clock", "waiting"),
    Unused.LAPSED: Badge("Lapsed, not run", "clock", ""),
    Unused.WITHDRAWN: Badge("Withdrawn, not run", "ban", ""),
    Unused.NOT_RUN: Badge("Not run", "ban", ""),
}


@dataclass(frozen=True)
class Argument:
    name: str
    # None where only the other of the two has it.
    proposed: str | None
    edited: str | None
    is_changed: bool


@dataclass(frozen=True)
class Shown:
    row: Row

    @property
    def subject(self) -> str:
        return self.row.entry.tool or self.row.kind.capitalize()

    @property
    def verdict(self) -> Badge:
        return _badge(self.row.decision, decisions.VERDICTS.get(self.row.decision))

    @property
    def outcome(self) -> Badge | None:
        if self.row.unused:
            return _UNUSED[self.row.unused]
        return _badge(self.row.outcome) if self.row.outcome else None

    @property
    def arguments(self) -> list[Argument]:
        """Those that an edit changed come first."""
        proposed = _members(self.row.proposed_args)
        latest = self.row.approved_args if self.row.lets_it_run else self.row.edited_args
        edited = latest if isinstance(latest, dict) else proposed
        every = [
            _argument(name, proposed.get(name, _ABSENT), edited.get(name, _ABSENT))
            for name in proposed | edited
        ]
        return sorted(every, key=lambda each: not each.is_changed)

    @property
    def people(self) -> list[tuple[str, str]]:
        """Who did what, such as ("Edited by", "rita")."""
        row, closer = self.row, self.row.entry.actor
        found = [("Edited by", row.edited_by)] if row.edited_by else []
        if row.approvers:
            did = "Granted by" if row.decision == "granted" else "Approved by"
            found.append((did, ", ".join(row.approvers)))
        if closer and row.decision not in decisions.LETTING_RUN:
            is_settling = row.kind == ReviewKind.UNKNOWN_OUTCOME and row.decision != "withdrawn"
            found.append(("Settled by" if is_settling else f"{self.verdict.words} by", closer))
        return found


def _badge(name: str, words: str | None = None) -> Badge:
    return Badge(words or name.capitalize(), *_LOOKS.get(name, ("info", "")))


def _members(args: Json) -> dict[str, Json]:
    """With masks, some entries hold only a digest of the arguments."""
    return args if isinstance(args, dict) else {}


def _argument(name: str, old: Json, new: Json) -> Argument:
    is_changed = _ABSENT in (old, new) or values.canonical(old) != values.canonical(new)
    # "5" and 5 must not look alike.
    as_text = all(each is _ABSENT or isinstance(each, str) for each in (old, new))

    def short(value: Json) -> str | None:
        if value is _ABSENT:
            return None
        text = value if as_text and value else json.dumps(value, ensure_ascii=False)
        return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"

    return Argument(name, short(old), short(new), is_changed)
