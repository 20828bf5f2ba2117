"""Finds the entries that close a review, or that let a call through without one.

Each stands for one row of the Decisions page. `decision_rows.py` adds the rest of the row.
"""

import json
from dataclasses import dataclass

from django.db.models import (
    Case,
    Exists,
    F,
    Func,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    TextField,
    Value,
    When,
)
from django.db.models.functions import Cast
from django.db.models.lookups import Contains, In

from interlock.audit import editors, headlines, search, text_search
from interlock.models import AuditEntry
from interlock.protocol.decisions import APPROVALS, DecisionType
from interlock.protocol.errors import Invalid
from interlock.protocol.states import EffectStatus

_CLOSING = ("review.decided", "review.expired", "review.withdrawn")
# The actions that each choice of `show` lists.
SHOWN = {
    "reviews": _CLOSING,
    "grants": ("grant.used",),
    "rules": ("policy.allowed",),
    "all": (*_CLOSING, "grant.used", "policy.allowed"),
}
# Each verdict, as a page words it.
VERDICTS: dict[str, str] = {
    DecisionType.APPROVE: "Approved",
    DecisionType.EDIT: "Edited and approved",
    DecisionType.REJECT: "Rejected",
    DecisionType.RESPOND: "Answered",
    "expired": "Expired",
    "withdrawn": "Withdrawn",
    DecisionType.HAPPENED: "It happened",
    DecisionType.DID_NOT_HAPPEN: "It did not happen",
    DecisionType.GIVE_UP: "Gave up",
    "granted": "Approved by a grant",
    "allowed": "Allowed by a rule",
}
LETTING_RUN = (*APPROVALS, "granted", "allowed")
_NOT_RUN = (DecisionType.REJECT, DecisionType.RESPOND, "expired", "withdrawn")
# The status that an effect has after each action.
OUTCOMES = {
    "effect.started": EffectStatus.STARTED,
    "effect.succeeded": EffectStatus.SUCCEEDED,
    "effect.happened": EffectStatus.SUCCEEDED,
    "effect.failed": EffectStatus.FAILED,
    "effect.did_not_happen": EffectStatus.FAILED,
    "effect.unknown": EffectStatus.UNKNOWN,
}
# The verdicts that are no decision of `review.decided`.
_ACTION_OF = {
    "expired": "review.expired",
    "withdrawn": "review.withdrawn",
    "granted": "grant.used",
    "allowed": "policy.allowed",
}
# Up to this many votes that match a search, their reviews are looked up by an index.
_FEW_VOTES = 200
# The same for the runs that have an edit or an outcome. More are soon met among the latest rows.
_FEW_RUNS = 2000


class Member(Func):
    """A text at the detail's top level that comes before any arguments, such as `review_id`.

    Not a cast to json, which fails on a row that has an escaped NUL anywhere.
    """

    template = """split_part(split_part(left(%(expressions)s, 1000), '"%(name)s":', 2), '"', 2)"""
    output_field = TextField()

    def __init__(self, name: str, *, outer: bool = False) -> None:
        super().__init__(OuterRef("detail") if outer else F("detail"), name=name)

    @staticmethod
    def of(text: str) -> str:
        """What it gives for a member that holds this text."""
        return json.dumps(text).split('"')[1]


@dataclass(frozen=True, kw_only=True)
class Filters(search.Filters):
    """`actor` is anybody who closed the review or voted on it, and `decision` is a verdict."""

    show: str = "reviews"

    def apply(self) -> QuerySet[AuditEntry]:
        """Each entry has its `verdict`, which is a key of `VERDICTS`."""
        if self.show not in SHOWN:
            raise Invalid.at({"show": f"Choose from: {', '.join(SHOWN)}."})
        # Asking for a verdict also asks for the rows that can have it.
        is_implied = self.show == "reviews" and self.decision in ("granted", "allowed")
        actions = SHOWN["all" if is_implied else self.show]
        entries = editors.marked(AuditEntry.objects.filter(action__in=actions))
        if "policy.allowed" in actions:
            entries = entries.filter(~Q(action="policy.allowed") | ~_was_judged_again())
        entries = entries.annotate(verdict=_verdict())
        for name, text in self.given.items():
            entries = entries.filter(_condition(name, text))
        return entries


def _condition(name: str, text: str) -> Q:
    match name:
        case "show":
            return Q()
        case "q":
            # A row words its people as "Approved by rosa", and no entry need hold that "by".
            terms = [term for term in text_search.terms_of(text) if term.lower() != "by"]
            return Q(*map(_mentions, terms))
        case "decision":
            return _has_verdict(text)
        case "actor":
            # An edit that a rule denied is no vote, and the rule closes its review.
            denied = Q(actor=None, decision=DecisionType.REJECT) & Q(_has(f'"edited_by":"{text}"'))
            return Q(actor__iexact=text) | denied | _has_vote(_votes().filter(actor__iexact=text))
    return search.condition(name, text)


def _verdict() -> Case:
    edits = editors.marked(_votes()).filter(editors.decided_as(DecisionType.EDIT))
    # The text only spares most rows the look for a vote. An argument could have that name too.
    may_follow_an_edit = Q(only_approved=True) | Q(
        _has('"edited_by":'), decision=DecisionType.APPROVE
    )
    return Case(
        *(When(action=action, then=Value(verdict)) for verdict, action in _ACTION_OF.items()),
        When(may_follow_an_edit & _on_its_review(edits), then=Value(DecisionType.EDIT.value)),
        When(only_approved=True, then=Value(DecisionType.APPROVE.value)),
        default=F("decision"),
        output_field=TextField(),
    )


def _has_verdict(verdict: str) -> Q:
    if verdict in _ACTION_OF:
        return Q(action=_ACTION_OF[verdict])
    if verdict not in LETTING_RUN:
        return Q(decision=verdict)
    found = Q(decision__in=APPROVALS, verdict=verdict)
    if verdict == DecisionType.EDIT:
        found &= _in_runs_of(AuditEntry.objects.filter(decision=DecisionType.EDIT))
    return found


def _mentions(term: str) -> Q:
    """What a row shows: its entry, its verdict, its votes and its outcome."""
    found = text_search.stored(term) | text_search.erased(term)
    for verdict, words in VERDICTS.items():
        if text_search.is_in(term, words):
            found |= _has_verdict(verdict)
    if text_search.is_in(term, "settled"):
        found |= Q(decision__in=list(headlines.SETTLING))
    if text_search.is_in(term, "Not run"):
        found |= Q(*map(_has_verdict, _NOT_RUN), _connector=Q.OR) & ~Q(tool="")
    if text_search.is_in(term, "Lapsed"):
        lapses = AuditEntry.objects.filter(action="call.lapsed")
        found |= _in_runs_of(lapses) & Q(Exists(_of_its_call().filter(action="call.lapsed")))
    if endings := [name for name, status in OUTCOMES.items() if term.lower() == status]:
        effects = _of_its_call().filter(action__in=OUTCOMES, seq__gt=OuterRef("seq"))
        latest = Subquery(effects.order_by("-seq").values("action")[:1])
        in_runs = _in_runs_of(AuditEntry.objects.filter(action__in=endings))
        found |= in_runs & Q(In(latest, endings), verdict__in=[*LETTING_RUN, *headlines.SETTLING])
    return found | _has_vote(_votes().filter(text_search.stored(term)))


def _in_runs_of(entries: QuerySet[AuditEntry]) -> Q:
    """Spares a search for something rare the look at every row. With many entries, any run."""
    few = list(entries.values_list("run_id", flat=True)[: _FEW_RUNS + 1])
    return Q(run_id__in=set(few)) if len(few) <= _FEW_RUNS else Q()


def _has_vote(votes: QuerySet[AuditEntry]) -> Q:
    few = list(votes.values_list("run_id", Member("review_id"))[: _FEW_VOTES + 1])
    if len(few) > _FEW_VOTES:
        return _on_its_review(votes)
    runs, reviews = {run for run, _ in few}, {review for _, review in few}
    return Q(In(Member("review_id"), reviews), run_id__in=runs)


def _was_judged_again() -> Q:
    """A rule may allow a call at its gate and again at the guard, or after a person's edit."""
    later = Q(action__startswith="policy.", seq__gt=OuterRef("seq"))
    return Q(Exists(_of_its_call().filter(later | Q(action__in=[*_CLOSING, "grant.used"]))))


def _votes() -> QuerySet[AuditEntry]:
    return AuditEntry.objects.filter(action="review.voted")


def _on_its_review(votes: QuerySet[AuditEntry]) -> Q:
    same = votes.alias(review=Member("review_id")).filter(
        run_id=OuterRef("run_id"), review=Member("review_id", outer=True)
    )
    return Q(Exists(same))


def _of_its_call() -> QuerySet[AuditEntry]:
    return AuditEntry.objects.alias(call=Member("call")).filter(
        run_id=OuterRef("run_id"), tool=OuterRef("tool"), call=Member("call", outer=True)
    )


def _has(text: str) -> Contains:
    return Contains(Cast("detail", TextField()), text)
