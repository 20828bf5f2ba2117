"""The turns of a conversation, as its page shows them.

What was said, decided or put out may be megabytes. So each such piece has a digest of what it is
made from, and is neither read nor rendered for a page that has it already.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Count
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import get_text_list

from interlock.accounts import access
from interlock.governance.reviews import review_list
from interlock.governance.reviews.surroundings import Surroundings
from interlock.models import Comment, Grant, Message, Person, Review, Run, Secret, Thread
from interlock.protocol.states import ReviewKind, RunStatus
from interlock.runs import conversations, long_texts
from interlock.runs.conversations import Calls, Row
from interlock.web.presenters import parts, questions, run_sections, timeline_steps
from interlock.web.presenters.cards import Card

# Of one turn's replies and decisions. The run's page has the earlier ones.
_MOST_ITEMS = 40
_TOOLS_NAMED = 3

_Contexts = Iterator[tuple[UUID, dict[str, Any]]]


@dataclass
class Piece:
    """`name` is that of its template, and `key` the id of its row."""

    name: str
    key: UUID
    version: object
    is_rewound: bool = False
    content: str = ""

    @property
    def digest(self) -> str:
        return parts.digest_of(repr((self.name, self.key, self.version, self.is_rewound)))

    @property
    def html(self) -> SafeString:
        element = format_html('<div id="{}-{}">{}</div>', self.name, self.key, self.content)
        return parts.marked(element, self.digest)


@dataclass
class Item:
    """One of the three."""

    at: datetime
    piece: Piece | None = None
    card: Card | None = None
    grant: Grant | None = None


@dataclass
class Turn:
    run: Run
    request: Piece
    ending: Piece | None
    calls: list[Calls]
    # It differs whenever the folded steps do.
    steps_version: str
    may_cancel: bool
    items: list[Item] = field(default_factory=list)
    has_earlier: bool = False
    has_reply: bool = False

    @property
    def call_count(self) -> int:
        return sum(each.made for each in self.calls)

    @property
    def failed_count(self) -> int:
        return sum(each.failed for each in self.calls)

    @property
    def tools(self) -> str:
        named = ", ".join(each.tool for each in self.calls[:_TOOLS_NAMED])
        others = len(self.calls) - _TOOLS_NAMED
        return f"{named} and {others} more" if others > 0 else named

    @property
    def unknown(self) -> list[str]:
        return [each.tool for each in self.calls if each.unknown]

    @property
    def unknown_tools(self) -> str:
        return get_text_list(list(self.unknown), "and")

    @property
    def cards(self) -> list[Card]:
        return [item.card for item in self.items if item.card]

    @property
    def waits_for_reader(self) -> bool:
        return any(not card.is_closed for card in self.cards)


def cards_of(person: Person, runs: list[Run], shown: list[UUID], drafts: list[UUID]) -> list[Card]:
    """The reviews that are not put in brief. `shown` are those whose cards the page has."""

    def needs_card(review: Review) -> bool:
        may_decide = access.may_decide(person, review)
        if review.is_pending:
            # An unknown outcome is put in plain words for those who cannot settle it.
            return may_decide or review.kind != ReviewKind.UNKNOWN_OUTCOME
        # It must not vanish under somebody who is writing in it, or was about to decide it.
        return review.pk in drafts or (may_decide and review.closed_by != person.username)

    found = review_list.selected(person, conversations.open_or_among(runs, shown))
    reviews = list(filter(needs_card, found))
    around = Surroundings(reviews)
    return [Card(person, review, shared=around) for review in reviews]


def of(
    person: Person,
    thread: Thread,
    runs: list[Run],
    cards: list[Card],
    *,
    is_chat: bool,
    known: Set[str],
) -> list[Turn]:
    """`known` are the digests of the parts that the page has."""
    # A value that is masked later changes what earlier runs hold, and so does pruning.
    edition = (thread.pruned_at, Secret.objects.filter(thread=thread).count(), is_chat)
    calls = conversations.calls(runs)
    turns = {run.pk: _turn(person, run, calls[run.pk], edition) for run in runs}
    _add_history(turns, without={card.review.pk for card in cards})
    for card in cards:
        turns[card.review.run_id].items.append(Item(card.review.created_at, card=card))
    for turn in turns.values():
        turn.items.sort(key=lambda item: item.at)
    _render(list(turns.values()), known, {"thread": thread, "is_chat": is_chat})
    return list(turns.values())


def _turn(person: Person, run: Run, calls: list[Calls], edition: object) -> Turn:
    steps = (vars(run)["last_entry"], vars(run)["last_message"], run.rewound_from, edition)
    return Turn(
        run=run,
        request=Piece("request", run.pk, edition, _is_rewound(run, run.created_at)),
        ending=Piece("ending", run.pk, edition, bool(run.rewound_from)) if run.has_ended else None,
        calls=calls,
        steps_version=parts.digest_of(repr(steps)),
        may_cancel=access.may_cancel(person, run),
    )


def _is_rewound(run: Run, moment: datetime) -> bool:
    return run.rewound_from is not None and moment >= run.rewound_from


def _add_history(turns: dict[UUID, Turn], *, without: set[UUID]) -> None:
    runs = [turn.run for turn in turns.values()]

    def add(name: str, row: Row) -> None:
        turn = turns[row.run_id]
        piece = Piece(name, row.id, row.version, _is_rewound(turn.run, row.at))
        turn.items.append(Item(row.at, piece))

    for row in conversations.replies(runs, _MOST_ITEMS + 1):
        add("reply", row)
        turns[row.run_id].has_reply = True
    # A closed card still takes comments, which leave its own row as it is.
    said = Comment.objects.filter(review__run__in=runs).values_list("review")
    comments = dict(said.annotate(Count("pk")))
    for row in conversations.decisions(runs, _MOST_ITEMS + 1):
        if row.id not in without:
            add("decision", row._replace(version=f"{row.version} {comments.get(row.id, 0)}"))
    for grant in Grant.objects.filter(run__in=runs, used__gt=0).select_related("granter"):
        turns[grant.run_id].items.append(Item(grant.created_at, grant=grant))
    for turn in turns.values():
        turn.has_earlier = len(turn.items) > _MOST_ITEMS
        turn.items = sorted(turn.items, key=lambda item: item.at)[-_MOST_ITEMS:]


def _render(turns: list[Turn], known: Set[str], shared: dict[str, Any]) -> None:
    lacking: defaultdict[str, dict[UUID, Piece]] = defaultdict(dict)
    for turn in turns:
        for piece in (turn.request, turn.ending, *(item.piece for item in turn.items)):
            if piece and piece.digest not in known:
                lacking[piece.name][piece.key] = piece
    for name, pieces in lacking.items():
        for key, context in _READERS[name](list(pieces), shared["is_chat"]):
            context |= shared | {"is_rewound": pieces[key].is_rewound}
            pieces[key].content = render_to_string(f"conversation/{name}.html", context)


def _requests(ids: list[UUID], is_chat: bool) -> _Contexts:
    found = Run.objects.filter(pk__in=ids).select_related("firing", "compensates")
    unused = ("output", "trace", "error", "config", "context", "compensates__result")
    for run in found.defer(*unused):
        yield run.pk, {"run": run, "asked": run_sections.request_of(run.input, is_chat=is_chat)}


def _replies(ids: list[UUID], _is_chat: bool) -> _Contexts:
    found = Message.objects.filter(pk__in=ids).select_related("run")
    brief = found.only(
        "created_at", "namespace", "attachments", "active", "dropped", "run__agent", "run__id"
    )
    for message in long_texts.with_previews(brief):
        text = long_texts.preview_of(message)
        yield message.pk, {"message": message, "text": text, "run": message.run}


def _decisions(ids: list[UUID], _is_chat: bool) -> _Contexts:
    found = Review.objects.filter(pk__in=ids).defer("schema", "raised", "description")
    for review in review_list.with_editors(found.annotate(comment_count=Count("comments"))):
        pairs = questions.with_answers(review.value, review.decision_value)
        yield review.pk, {"review": review, "pairs": pairs}


def _endings(ids: list[UUID], is_chat: bool) -> _Contexts:
    found = Run.objects.filter(pk__in=ids).defer("input", "trace", "config", "context")
    runs = list(found.defer("output") if is_chat else found)
    with_output = [run for run in runs if run.status == RunStatus.SUCCEEDED and not is_chat]
    outputs = dict(zip(with_output, long_texts.outputs_of(with_output), strict=True))
    cancels = conversations.cancel_requests(runs)
    for run in runs:
        cancel = cancels.get(run.pk)
        reason = timeline_steps.remark(cancel) if cancel else ""
        yield run.pk, {"run": run, "output": outputs.get(run), "cancel": cancel, "reason": reason}


_READERS: dict[str, Callable[[list[UUID], bool], _Contexts]] = {
    "request": _requests,
    "reply": _replies,
    "decision": _decisions,
    "ending": _endings,
}
