"""What a card shows below its choices: who is looking after it, and the comments."""

from typing import TYPE_CHECKING, Any

from django import template

from interlock.accounts import access
from interlock.governance.discussions import handovers
from interlock.protocol.decisions import DecisionType

if TYPE_CHECKING:
    from interlock.web.presenters.cards import Card

register = template.Library()
register.filter(handovers.holder_name)

_NOTED: dict[str, str] = {
    DecisionType.APPROVE: "their approval",
    DecisionType.EDIT: "their edit",
    DecisionType.RESPOND: "their answer",
    DecisionType.REJECT: "their rejection",
}


@register.filter
def noted_with(decision: str) -> str:
    return _NOTED.get(decision, "their decision")


@register.inclusion_tag("discussions/section.html", takes_context=True)
def discussion(context: template.Context, card: "Card") -> dict[str, Any]:
    """Of the person, it uses only what `people_involved` and their roles tell apart."""
    person, review = card.person, card.review
    holder = handovers.holder_name(review)
    return {
        "form_key": context.get("form_key"),
        "review": review,
        "comments": review.comments.all(),
        "handover": handovers.stored(review),
        "holder": holder,
        "is_mine": holder == person.username,
        "may_take": not card.is_closed and holder != person.username,
        "may_hand_over": review.is_pending and access.may_hand_over(person, review),
        "may_comment": access.may_comment(person, review.run) and not review.is_erased,
    }
