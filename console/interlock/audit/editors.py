"""Tells an edit from the approval of somebody else's edit, in entries that were written alike.

Earlier versions wrote `edit` as the decision of whoever closed an edited review. Entries cannot
change, so those are recognised as they are read.
"""

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, TextField, Value, When
from django.db.models.functions import Cast, Concat
from django.db.models.lookups import Contains, Regex

from interlock.models import AuditEntry, Vote
from interlock.protocol.decisions import DecisionType
from interlock.protocol.values import Json

# An edit starts the votes anew, so the editor is the first approver. One who came later closed it.
_SEVERAL_APPROVERS = r'"approvers":\[[^]]*","[^]]*\],"waited_seconds":[0-9]+\}$'


def marked(entries: QuerySet[AuditEntry]) -> QuerySet[AuditEntry]:
    """Sets `only_approved` on each entry that says `edit` for a person who changed nothing."""
    plain_vote = Vote.objects.filter(
        Contains(_text(OuterRef("detail")), _member('"review_id":"', "review_id", '"')),
        Contains(_text(OuterRef("detail")), _member('"version":', "version", ',"type":')),
        review__run=OuterRef("run_id"),
        person__username=OuterRef("actor"),
        edited=False,
    )
    has_several_approvers = Regex(_text("detail"), _SEVERAL_APPROVERS)
    return entries.annotate(  # type: ignore[no-redef]
        only_approved=Case(
            When(~Q(decision=DecisionType.EDIT), then=False),
            When(action="review.voted", then=Exists(plain_vote)),
            When(has_several_approvers, then=True),
            default=False,
        )
    )


def decided_as(decision: str) -> Q:
    """`AuditEntry.decision_made` as a filter on entries that are `marked`."""
    if decision == DecisionType.APPROVE:
        return Q(decision=decision) | Q(only_approved=True)
    if decision == DecisionType.EDIT:
        return Q(decision=decision, only_approved=False)
    return Q(decision=decision)


def last_edit(entries: list[AuditEntry]) -> Json:
    """The arguments after the last edit among one call's entries, or None if there was no edit."""
    for entry in reversed(entries):
        is_denied_edit = entry.action == "policy.denied" and entry.edited_by
        if is_denied_edit or entry.decision_made == DecisionType.EDIT:
            return entry.facts.get("approved_args", entry.facts.get("args"))
    return None


def _text(field: str | OuterRef) -> Cast:
    return Cast(field, TextField())


def _member(before: str, field: str, after: str) -> Concat:
    return Concat(Value(before), _text(field), Value(after), output_field=TextField())
