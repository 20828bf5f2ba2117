"""Finds irreversible calls that started although nobody who let them run was shown their card."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Q

from interlock.audit import search, ways
from interlock.audit.oversight import periods
from interlock.governance.masks import masked_values
from interlock.models import AuditEntry, Run
from interlock.protocol.decisions import APPROVALS
from interlock.protocol.states import EffectKind, ReviewKind

_STARTED = "effect.started"
_ABOUT_A_CALL = (_STARTED, "review.voted", "review.decided", "grant.used", "policy.allowed")


@dataclass(frozen=True)
class Unseen:
    start: AuditEntry
    why: str
    # Otherwise the record does not say whether anybody saw it.
    is_certain: bool = True


def within(period: periods.Period, after: int = 0) -> Iterator[Unseen]:
    """The oldest first. The period is read at once, in the current time zone."""
    starts = search.Filters(**period.filters, action=_STARTED).apply()
    starts = starts.filter(Q(text__contains=f'"kind":"{EffectKind.IRREVERSIBLE}"'), seq__gt=after)
    return (each for batch in search.in_batches(starts) for each in _among(batch))


def _among(batch: list[AuditEntry]) -> Iterator[Unseen]:
    runs = {each.run_id for each in batch if each.run_id}
    related = AuditEntry.objects.filter(
        run_id__in=runs, tool__in={each.tool for each in batch}, action__in=_ABOUT_A_CALL
    )
    of_tool = defaultdict(list)
    for entry in related.order_by("seq"):
        of_tool[entry.run_id, entry.tool].append(entry)
    # An operator has asked for these, on a page that names the call to be undone.
    undoing = Run.objects.filter(pk__in=runs, compensates__isnull=False)
    compensations = set(undoing.values_list("pk", flat=True))
    outside = set(Run.objects.filter(pk__in=runs, is_outside=True).values_list("pk", flat=True))
    for start in batch:
        is_final = start.facts.get("kind") == EffectKind.IRREVERSIBLE
        if is_final and start.facts.get("try", 1) == 1 and start.run_id not in compensations:
            about = of_tool[start.run_id, start.tool]
            if start.run_id in outside:
                # Its approval is for this very call. Another may have lapsed unused.
                about = [e for e in about if e.facts.get("call") == start.facts.get("call")]
            yield from filter(None, [_unseen(start, about)])


def _unseen(start: AuditEntry, of_tool: list[AuditEntry]) -> Unseen | None:
    earlier = [each for each in reversed(of_tool) if each.seq < start.seq]
    own = [each for each in earlier if each.facts.get("call") == start.facts.get("call")]
    # Hand-written code asks first, and then makes the call itself, under another key.
    started = [each.facts.get("call") for each in of_tool if each.action == _STARTED]
    spare = [each for each in earlier if _approves(each) and each.facts.get("call") not in started]
    approvals = [*filter(_approves, own), *(each for each in spare if _is_for(each, start))]
    if approvals:
        return _despite(approvals[0], start, earlier)
    if spare and start.erased_by:
        return Unseen(start, "Its arguments were erased, so its review cannot be told", False)
    if rule := next((each for each in own if each.action == "policy.allowed"), None):
        return Unseen(start, f'The rule "{rule.facts.get("rule")}" allowed it')
    return Unseen(start, "No gate or rule asked for a review")


def _approves(entry: AuditEntry) -> bool:
    is_call = entry.facts.get("kind") == ReviewKind.TOOL_CALL
    is_approval = entry.action == "review.decided" and is_call and entry.decision in APPROVALS
    return is_approval or entry.action == "grant.used"


def _is_for(approval: AuditEntry, start: AuditEntry) -> bool:
    args = approval.facts.get("approved_args", approval.facts.get("args"))
    # With masks, an effect's entry holds only a digest.
    forms = (args, masked_values.stand_in(args))
    return args is not None and start.facts.get("args") in forms


def _despite(approval: AuditEntry, start: AuditEntry, earlier: list[AuditEntry]) -> Unseen | None:
    if approval.action == "grant.used":
        return Unseen(start, f"A grant of {approval.actor} covered it")
    review_id = approval.facts.get("review_id")
    votes = [
        each
        for each in earlier
        if each.action == "review.voted" and each.facts.get("review_id") == review_id
    ]
    # A vote on an earlier version was for other arguments.
    last = votes[0].facts.get("version") if votes else None
    acts = [each for each in reversed(votes) if each.facts.get("version") == last] or [approval]
    sights = set(map(ways.sight_of, acts))
    if ways.Sight.SHOWN in sights:
        return None
    if ways.Sight.UNKNOWN in sights:
        return Unseen(start, "An earlier version recorded its approval, with no sightings", False)
    who = " and ".join(f"{each.actor} {ways.in_words(each)}".strip() for each in acts)
    return Unseen(start, f"Approved by {who}")
