"""What a grant never passes. The same holds for the call that it is given on and for later ones."""

from collections.abc import Iterable

from interlock.accounts import access
from interlock.models import Person, Review
from interlock.protocol.decisions import DecisionType
from interlock.protocol.rules import Terms
from interlock.protocol.states import EffectKind, ReviewKind, Role


def obstacle(review: Review, granter: Person) -> str:
    """Why no grant of this person's could stand for a decision of this review."""
    if review.kind != ReviewKind.TOOL_CALL or DecisionType.APPROVE not in review.allowed:
        return "Only the approval of a tool call can be extended to later calls."
    if not (review.call_key and review.effect_kind):
        return "Interlock cannot tell which tool this request stands for."
    if review.effect_kind == EffectKind.IRREVERSIBLE:
        return "This tool is irreversible, so each call needs its own approval."
    if review.rerun:
        return "An earlier try of this call was lost, so it needs its own approval."
    if review.over_limit:
        return "This call is over a limit, so it needs its own approval."
    if review.rule_error:
        return "A rule could not be evaluated for this call, so it needs its own approval."
    if not access.holds(granter, Role.REVIEWER):
        return "A grant needs the reviewer role."
    return _by_rules(review.rules, granter, is_requester=review.run.requester_id == granter.pk)


def _by_rules(rules: Iterable[Terms], granter: Person, *, is_requester: bool) -> str:
    for terms in rules:
        if not terms.allow_grants:
            return f'The rule "{terms.rule}" allows no grants.'
        if terms.approvals > 1 or not terms.admits(granter.groups, is_requester=is_requester):
            return f'The rule "{terms.rule}" needs {terms.needs}, which no grant of yours can give.'
    return ""
