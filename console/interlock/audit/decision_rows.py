"""Puts a decision together from its entries: what was proposed, who voted, and what came of it.

It reads the trail, so a row outlives its thread, and a change to it would show. The one exception
is in a project with masks: the arguments of a call that a rule allowed come from its effect.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from uuid import UUID

from django.db.models import Q, QuerySet

from interlock.audit import editors, erasures, search
from interlock.audit.decisions import LETTING_RUN, OUTCOMES, Member
from interlock.governance.masks import masked_values
from interlock.models import AuditEntry, OutsideCall
from interlock.protocol.decisions import DecisionType
from interlock.protocol.states import EffectStatus, ReviewKind
from interlock.protocol.values import Json

_BATCH = 200
_ASKED = "call.asked"
_APPROVING = ("review.decided", "grant.used")
_SETTLED: dict[str, EffectStatus] = {
    DecisionType.HAPPENED: EffectStatus.SUCCEEDED,
    DecisionType.DID_NOT_HAPPEN: EffectStatus.FAILED,
    DecisionType.GIVE_UP: EffectStatus.UNKNOWN,
}


class Unused(StrEnum):
    UNCOLLECTED = "uncollected"
    LAPSED = "lapsed"
    WITHDRAWN = "withdrawn"
    # As when its run was cancelled, or an identical call had succeeded.
    NOT_RUN = "not_run"


_ENDING_A_CALL = {"call.lapsed": Unused.LAPSED, "call.withdrawn": Unused.WITHDRAWN}


@dataclass(frozen=True)
class Row:
    """A damaged entry may hold any JSON, so no member's type is taken for granted."""

    # The one that closed the review, or let the call through.
    entry: AuditEntry
    # A key of `decisions.VERDICTS`.
    decision: str
    votes: list[AuditEntry]
    # What its effect did afterwards.
    effects: list[AuditEntry]
    # Of a rule, if the review closed because that denied an edit.
    denials: list[AuditEntry] = field(default_factory=list)
    # For an agent that runs elsewhere, where the call was let run and has not started.
    unused: Unused | None = None

    @property
    def entries(self) -> list[AuditEntry]:
        return [self.entry, *self.votes, *self.denials, *self.effects]

    @property
    def review_id(self) -> str | None:
        return _text(self.entry, "review_id") or None

    @property
    def kind(self) -> str:
        return _text(self.entry, "kind") or ReviewKind.TOOL_CALL.value

    @property
    def lets_it_run(self) -> bool:
        return self.decision in LETTING_RUN and self.kind == ReviewKind.TOOL_CALL

    @property
    def proposed_args(self) -> Json:
        return self.entry.facts.get("proposed_args", self._args)

    @property
    def approved_args(self) -> Json:
        return self.entry.facts.get("approved_args", self._args)

    @property
    def _args(self) -> Json:
        """Of a call without a review. With masks, a rule's entry has only their digest."""
        args = self.entry.facts.get("args")
        if isinstance(args, str) and self.effects:
            return self.effects[0].facts.get("args", args)
        return args

    @property
    def edited_args(self) -> Json:
        """As the last edit left them, whether or not they were then approved."""
        return editors.last_edit([*self.votes, *self.denials, self.entry])

    @property
    def edited_by(self) -> str | None:
        """Who last changed the arguments, whether or not they were then approved."""
        by_vote = (vote.edited_by for vote in reversed(self.votes))
        return self.entry.edited_by or next(filter(None, by_vote), None)

    @property
    def approvers(self) -> list[str]:
        """In the order of voting. An edit starts the votes anew."""
        if named := _texts(self.entry, "approvers"):
            return named
        if self.decision in LETTING_RUN:
            return [self.entry.actor] if self.entry.actor else []
        version = self.votes[-1].facts.get("version") if self.votes else None
        return [str(vote.actor) for vote in self.votes if vote.facts.get("version") == version]

    @property
    def rules(self) -> list[str]:
        return _texts(self.entry, "rules") or list(filter(None, [_text(self.entry, "rule")]))

    @property
    def message(self) -> str:
        return _text(self.entry, "message") or _text(self.entry, "reason")

    @property
    def question(self) -> Json:
        return self.entry.facts.get("question")

    @property
    def answer(self) -> Json:
        return self.entry.facts.get("answer")

    @property
    def waited_seconds(self) -> int | None:
        seconds = self.entry.facts.get("waited_seconds")
        return seconds if isinstance(seconds, int) else None

    @property
    def outcome(self) -> str | None:
        """The status of its effect. None if no tool was started."""
        status = OUTCOMES[self.effects[-1].action] if self.effects else _SETTLED.get(self.decision)
        return status.value if status else None

    @cached_property
    def damaged(self) -> AuditEntry | None:
        """The first of its entries that differs from its own hash."""
        return next((entry for entry in self.entries if entry.damage), None)

    @property
    def damage(self) -> str:
        return damaged.damage if (damaged := self.damaged) else ""


def of(entries: list[AuditEntry]) -> list[Row]:
    """`entries` come from `decisions.Filters`."""
    about = Q(call__in={Member.of(_text(entry, "call")) for entry in entries})
    about |= Q(effect__in={Member.of(_text(entry, "effect_id")) for entry in entries} - {""})
    actions = ["review.voted", "policy.denied", _ASKED, *_ENDING_A_CALL, *_APPROVING, *OUTCOMES]
    by_run = _by_run(entries, about, actions)
    rows = _with_uncollected([_row(entry, by_run[entry.run_id]) for entry in entries])
    _add_own_calls([row for row in rows if row.lets_it_run and not (row.effects or row.unused)])
    search.fill_in_arguments([e for row in rows if row.decision == "allowed" for e in row.effects])
    erasures.prefetch(entry for row in rows for entry in row.entries)
    return rows


def in_order(entries: QuerySet[AuditEntry]) -> Iterator[Row]:
    found = search.in_order(entries)
    while batch := list(itertools.islice(found, _BATCH)):
        yield from of(batch)


def _by_run(
    entries: list[AuditEntry], about: Q, actions: list[str]
) -> dict[UUID | None, list[AuditEntry]]:
    runs = {entry.run_id for entry in entries}
    related = AuditEntry.objects.alias(call=Member("call"), effect=Member("effect_id")).filter(
        about, run_id__in=runs, action__in=actions
    )
    by_run = defaultdict(list)
    for entry in editors.marked(related).order_by("seq"):
        by_run[entry.run_id].append(entry)
    return by_run


def _row(entry: AuditEntry, of_run: list[AuditEntry]) -> Row:
    votes = [e for e in _sharing("review_id", entry, of_run) if e.action == "review.voted"]
    row = Row(entry, vars(entry)["verdict"], votes, [])
    if row.kind == ReviewKind.UNKNOWN_OUTCOME:
        row.effects.extend(_after(entry, _sharing("effect_id", entry, of_run)))
    elif row.lets_it_run:
        of_call = _sharing("call", entry, of_run)
        row.effects.extend(_after(entry, of_call))
        if not row.effects and any(each.action == _ASKED for each in of_call):
            endings = (_ENDING_A_CALL.get(each.action) for each in of_call)
            return replace(row, unused=next(filter(None, endings), Unused.NOT_RUN))
    elif entry.edited_by and not entry.actor:
        of_call = _sharing("call", entry, of_run)
        row.denials.extend(e for e in of_call if e.action == "policy.denied" and e.seq < entry.seq)
    return row


def _with_uncollected(rows: list[Row]) -> list[Row]:
    """No entry says that an approval still waits for its caller, so the call's own row does."""
    runs = {row.entry.run_id for row in rows if row.unused == Unused.NOT_RUN}
    calls = OutsideCall.objects.filter(run__in=runs, collect_within__isnull=False)
    waiting = {str(review_id) for review_id in calls.values_list("review", flat=True)}
    return [
        replace(row, unused=Unused.UNCOLLECTED) if row.unused and row.review_id in waiting else row
        for row in rows
    ]


def _after(entry: AuditEntry, related: list[AuditEntry]) -> Iterator[AuditEntry]:
    """The effect's entries, up to a review of the same kind that decides a further try."""
    for each in related:
        if each.seq <= entry.seq:
            continue
        if each.action in OUTCOMES:
            yield each
        elif each.action in _APPROVING and _is_settling(each) == _is_settling(entry):
            return


def _add_own_calls(rows: list[Row]) -> None:
    """Hand-written code asks first, and then makes the call itself, under another key.

    That is the next call with the approved arguments which has no approval of its own.
    """
    entries = [row.entry for row in rows]
    by_run = _by_run(entries, Q(tool__in={e.tool for e in entries}), [*_APPROVING, *OUTCOMES])
    for row in rows:
        of_tool = [each for each in by_run[row.entry.run_id] if each.tool == row.entry.tool]
        approved = {_text(each, "call") for each in of_tool if each.action in _APPROVING}
        later = [each for each in of_tool if each.seq > row.entry.seq and each.action in OUTCOMES]
        # With masks, an effect's entry holds only a digest.
        forms = (row.approved_args, masked_values.stand_in(row.approved_args))
        for each in later:
            is_same = "args" in each.facts and each.facts["args"] in forms
            if is_same and _text(each, "call") not in approved:
                row.effects.extend(_sharing("effect_id", each, later))
                break


def _is_settling(entry: AuditEntry) -> bool:
    return entry.facts.get("kind") == ReviewKind.UNKNOWN_OUTCOME


def _sharing(name: str, entry: AuditEntry, others: list[AuditEntry]) -> list[AuditEntry]:
    value = _text(entry, name)
    return [each for each in others if value and each.facts.get(name) == value]


def _text(entry: AuditEntry, name: str) -> str:
    value = entry.facts.get(name)
    return value if isinstance(value, str) else ""


def _texts(entry: AuditEntry, name: str) -> list[str]:
    value = entry.facts.get(name)
    return [str(each) for each in value] if isinstance(value, list) else []
