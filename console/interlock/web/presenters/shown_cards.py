"""Puts a card into words for the record, as cards/card.html shows it.

A push is rendered once for many people, and nobody may be looking. So rendering records nothing.
Each card carries a signed *stamp* instead, which the browser hands back once the card is on screen.
The stamp holds what can change while a card is open, so the record has only what that page had.
The rest is fixed for a version of the card, and is read when the stamp comes back.
"""

from dataclasses import dataclass
from datetime import datetime

from django import template
from django.core import signing
from django.template.defaultfilters import capfirst, pluralize

from interlock.governance.reviews import sightings
from interlock.models import Message, Person, Review
from interlock.protocol import attachments
from interlock.protocol.errors import Invalid
from interlock.protocol.interrupts import Shape
from interlock.protocol.shown_cards import Block, Parts
from interlock.protocol.states import ReviewKind
from interlock.protocol.values import Json
from interlock.runs import long_texts
from interlock.web.presenters import previews
from interlock.web.presenters.cards import Card
from interlock.web.presenters.outside_cards import Outside

register = template.Library()
# A warning may quote a reason of any length, and the stamp has to fit into a decision's request.
_LONGEST_WARNING = 4_000
_SPEAKERS = {"human": "User", "ai": "Agent"}


@dataclass(frozen=True, kw_only=True)
class _Stamp:
    version: int
    in_inbox: bool
    has_preview: bool
    others_pending: int
    comments: int
    # For each vote, why it no longer counted.
    votes: list[str]
    rules: list[Block]
    outlook: list[Block]
    warnings: list[Block]


def _signer(review: Review) -> signing.Signer:
    return signing.Signer(salt=f"interlock.shown.{review.pk}")


@register.simple_tag
def stamp(card: Card, in_inbox: object) -> str:
    found = _Stamp(
        version=card.review.version,
        in_inbox=bool(in_inbox),
        has_preview=card.background.forecast is not None,
        others_pending=0 if card.review.effect_id else card.others_pending,
        comments=len(card.review.comments.all()),
        votes=[why_void for _, why_void in card.background.votes],
        rules=_rules(card),
        outlook=_outlook(card),
        warnings=_warnings(card),
    )
    return _signer(card.review).sign_object(vars(found), compress=True)


def hand_back(person: Person, review: Review, signed: str, *, with_decision: bool = False) -> None:
    try:
        seen = _Stamp(**_signer(review).unsign_object(signed))
    except (signing.BadSignature, TypeError):
        raise Invalid("This page does not have the card's own stamp. Reload it.") from None
    sightings.record(
        person=person,
        review=review,
        version=seen.version,
        mark=signed.rpartition(":")[2],
        parts_of=lambda locked: _parts(Card(person, locked), seen),
        with_decision=with_decision,
    )


def _parts(card: Card, seen: _Stamp) -> Parts:
    review = card.review
    votes = [
        Block(
            "vote",
            f"{vote.person.username} {'edited and approved' if vote.edited else 'approved'}"
            + (f". It no longer counts, as {why_void}." if why_void else ""),
            vote.message,
            _seconds(vote.created_at),
        )
        for (vote, _), why_void in zip(card.background.votes, seen.votes, strict=False)
    ]
    edit = [review.args, review.decision_args]
    return {
        "call": _call(card),
        "preview": _preview(card) if seen.has_preview else [],
        "reason": [Block("heading", "Why you are asked"), Block("words", _reason(card, seen))],
        "conversation": _claims(card.outside)
        if card.outside
        else _conversation(card, seen.in_inbox),
        "terms": [*seen.rules, *votes, *seen.outlook],
        "edit": []
        if review.decision_args is None
        else [Block("heading", "Changed from what the agent proposed"), Block("changes", "", edit)],
        "warnings": seen.warnings,
        "comments": [
            Block("comment", each.author, each.text, _seconds(each.created_at))
            for each in review.comments.all()[: seen.comments]
        ],
    }


def _call(card: Card) -> list[Block]:
    review, asked = card.review, _seconds(card.review.created_at)
    if effect := review.effect:
        tries = f", tried {effect.tries} times" if effect.tries > 1 else ""
        return [
            Block("title", f"Did {review.tool} happen?", at=asked),
            Block("heading", "The call"),
            Block("call", review.tool, review.args),
            Block("heading", "Why its result was lost"),
            Block("values", data=review.description),
            Block("heading", "Its idempotency key and time, to find it in the other system"),
            Block("values", data={"key": str(effect.idempotency_key)}),
            Block("hint", f"Started{tries}", at=_seconds(effect.created_at)),
        ]
    if review.tool:
        return [
            Block("title", review.tool, at=asked),
            Block("heading", "What will happen"),
            *([Block("description", card.description)] if card.description else []),
            Block("call", review.tool, review.open_args),
        ]
    heading, values = "What the agent asks", [review.value]
    if review.shape == Shape.ASK_USER:
        values = [each["question"] for each in review.value["questions"]]
    elif review.shape == Shape.ELICITATION:
        heading = f"What the MCP tool {review.value.get('tool_name', '')} asks"
        values = [each["message"] for each in review.value["requests"]]
    elif review.kind == ReviewKind.BREAKPOINT:
        heading = "The graph has stopped at a breakpoint"
    return [
        Block("title", review.kind.capitalize(), at=asked),
        Block("heading", heading),
        *(Block("values", data=each) for each in values),
    ]


def _preview(card: Card) -> list[Block]:
    if (forecast := card.background.forecast) is None:
        return []
    preview = forecast.preview
    blocks = [Block("heading", "What it would change")]
    if preview.problem:
        blocks.append(Block("failure", "The preview failed.", preview.problem))
    if forecast.figures:
        figures = [[each.name, each.before, each.after] for each in forecast.figures]
        blocks.append(Block("figures", data=figures))
    elif forecast.lines:
        blocks.append(Block("lines", data=[preview.value["before"], preview.value["after"]]))
    if forecast.has_rest:
        blocks.append(Block("values", data=forecast.rest))
    source = "The agent's own preview of the arguments that it proposed, as of"
    blocks.append(Block("hint", source, at=_seconds(preview.created_at)))
    if card.review.decision_args is not None:
        outdated = "The arguments have been edited since, and the preview does not show that."
        blocks.append(Block("warning", outdated))
    return blocks


def _reason(card: Card, seen: _Stamp) -> str:
    review, run = card.review, card.review.run
    if effect := review.effect:
        then = "Nothing repeats it until that is settled."
        if review.call_key != effect.call_key:
            then = "An identical call of this thread is waiting to hear whether it happened."
        if outside := card.outside:
            return (
                f"The service {run.agent} runs elsewhere, and made this call in a run through "
                f"{outside.door}. {outside.until_settled}"
            )
        return f"{run.agent} made this call in a run for {effect.run.requester_name}. {then}"
    if outside := card.outside:
        return (
            f"The service {run.agent} runs elsewhere, and asked in a run through {outside.door}. "
            f"{outside.on_approval}"
        )
    where = f", in its subagent {card.subagent}," if review.namespace else ""
    said = f"{run.agent}{where} paused a run that {run.requester_name} started."
    if review.tool and review.shape != Shape.RULE:
        said += " The agent's own code asks for a review of this call."
    if count := seen.others_pending:
        cards = pluralize(count, "card is,cards are")
        said += f" It goes on once this and {count} more {cards} decided."
    return said


def _claims(outside: Outside) -> list[Block]:
    blocks = []
    for claims in outside.claims:
        blocks += [Block("heading", claims.heading), Block("hint", claims.caveat)]
        blocks += [
            Block("said", each.label, [_excerpt(previews.shortened(each.value))])
            for each in claims.items
        ]
    return blocks


def _conversation(card: Card, in_inbox: bool) -> list[Block]:
    def said(speaker: str, message: Message) -> Block:
        text = _excerpt(long_texts.preview_of(message))
        return Block("said", speaker, [text, *_files(message.attachments)])

    around = card.background
    request: list[Json] = [card.review.run.title]
    if asked := around.request:
        request = [_excerpt(previews.shortened(each)) for each in (asked.text, asked.rest) if each]
        request += _files(asked.content or asked.rest)
    if not in_inbox:
        return [Block("said", "Request", request)]
    return [
        *(said("Earlier", each) for each in around.earlier_requests),
        Block("said", "Request", request),
        *(said(_SPEAKERS.get(each.role, each.role.capitalize()), each) for each in around.messages),
    ]


def _excerpt(shown: Json | long_texts.Preview) -> Json:
    if not isinstance(shown, long_texts.Preview):
        return shown
    cut = f"… [This is the start of {shown.length:,} characters.]" if shown.is_cut else ""
    return shown.start + cut


def _files(value: Json) -> list[str]:
    return [
        f"Attached: {each.label} ({f'SHA-256 {each.digest}' if each.digest else each.address})"
        for each in attachments.listed(value)
    ]


def _rules(card: Card) -> list[Block]:
    review = card.review
    if not review.terms:
        return []
    blocks = [Block("warning", f"Past a limit. {review.over_limit}")] if review.over_limit else []
    for terms, votes in card.tally:
        marks = [f"{len(votes)} of {terms.approvals}"] if terms.approvals > 1 or votes else []
        if terms.escalated:
            marks.append(f"Escalated to {terms.escalate_to}")
        asks = f"The rule {terms.rule} asks for"
        if terms.rule == card.default_rule:
            asks = "No rule matches this call, so it is reviewed by default. That takes"
        blocks.append(Block("rule", f"{asks} {terms.needs}.", marks))
    return blocks


def _outlook(card: Card) -> list[Block]:
    """The card's deadlines, and how its tool was decided before."""
    review, blocks = card.review, []
    if review.escalates_at:
        goes = f"It goes to {card.escalates_to} too at"
        blocks.append(Block("deadline", goes, at=_seconds(review.escalates_at)))
    if review.expires_at:
        expires = "It expires, and is then rejected, at"
        blocks.append(Block("deadline", expires, at=_seconds(review.expires_at)))
    if precedents := card.background.precedents:
        counts = ", ".join(f"{count} {words}" for _, words, count in precedents.counts)
        blocks += [Block("heading", "How people decided this tool before"), Block("words", counts)]
        if past := precedents.last_rejection:
            # Its reason belongs to another thread, and has to go when that one is erased.
            rejected = f"Last rejected by {past.by}"
            blocks.append(Block("precedent", rejected, str(past.review_id), _seconds(past.at)))
    return blocks


def _warnings(card: Card) -> list[Block]:
    blocks = [
        Block("warning", _excerpt(long_texts.preview(each, _LONGEST_WARNING)))
        for each in card.warnings
    ]
    return [*blocks, Block("notice", f"{capfirst(card.obstacle)}.")] if card.obstacle else blocks


def _seconds(moment: datetime) -> int:
    return int(moment.timestamp())
