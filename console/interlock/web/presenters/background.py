"""What a card tells beside its call: the request, the preview, the votes and earlier decisions."""

from dataclasses import dataclass, field
from functools import cached_property

from interlock.accounts import access
from interlock.governance.reviews import conversation, review_list
from interlock.governance.reviews.precedents import Precedents
from interlock.governance.reviews.surroundings import Surroundings
from interlock.models import Message, Person, Preview, Review, Vote
from interlock.protocol import values
from interlock.protocol.states import ReviewKind, Role
from interlock.protocol.values import Json
from interlock.runs import long_texts
from interlock.web.presenters import diffs, run_sections


@dataclass(frozen=True)
class Figure:
    """One thing before and after a call. A side is empty where it does not exist."""

    name: str
    before: list[Json]
    after: list[Json]

    @property
    def is_changed(self) -> bool:
        return values.canonical(self.before) != values.canonical(self.after)


@dataclass(frozen=True)
class Forecast:
    """A preview. Its `before` and `after` become figures or a diff, and `rest` is what is left."""

    preview: Preview
    figures: list[Figure] = field(default_factory=list)
    lines: list[diffs.Line] = field(default_factory=list)
    rest: Json = None

    @property
    def has_rest(self) -> bool:
        return self.rest is not None


@dataclass
class Background:
    person: Person
    review: Review
    around: Surroundings

    @cached_property
    def request(self) -> run_sections.Request | None:
        """None if its run's input is very long, or says nothing. The run's title then stands in."""
        input = self.around.input(self.review)
        asked = run_sections.request_of(input, is_chat=True)
        if asked.content is None:
            asked = run_sections.request_of(input, is_chat=False)
        return asked if asked.content or asked.rest else None

    @property
    def input_is_too_long(self) -> bool:
        return self.around.input(self.review) is None

    @property
    def earlier_requests(self) -> list[Message]:
        return conversation.requests_before(self.review.run)

    @property
    def messages(self) -> list[Message]:
        """The last ones before the card, without the request."""
        asked = self.request.text.strip()[: long_texts.PREVIEW_CHARACTERS] if self.request else None
        return [
            message
            for message in review_list.messages_before(self.review)
            if message.role != "human" or long_texts.preview_of(message).start.strip() != asked
        ]

    @cached_property
    def forecast(self) -> Forecast | None:
        if self.review.kind != ReviewKind.TOOL_CALL or not access.may_read_other_runs(self.person):
            return None
        preview = self.around.preview(self.review)
        return _forecast(preview) if preview else None

    @cached_property
    def precedents(self) -> Precedents | None:
        is_open_call = self.review.is_pending and self.review.kind == ReviewKind.TOOL_CALL
        if is_open_call and access.may_read_other_runs(self.person):
            return self.around.precedents(self.review)
        return None

    @cached_property
    def votes(self) -> list[tuple[Vote, str]]:
        """Each with why it no longer counts, if so. A closed card's banner tells of a lone one."""
        review, cast = self.review, self.around.all_votes(self.review)
        if review.decision and review.decision.lets_it_run and len(cast) == 1:
            return []
        return [(vote, self._why_void(vote)) for vote in cast]

    def _why_void(self, vote: Vote) -> str:
        if vote.version != self.review.version:
            return "the arguments have been edited since"
        if self.review.is_pending and not access.holds(vote.person, Role.REVIEWER):
            return "they are no longer a reviewer"
        return ""


def _forecast(preview: Preview) -> Forecast:
    said = preview.value
    if not (isinstance(said, dict) and "before" in said and "after" in said):
        return Forecast(preview, rest=said)
    before, after = said["before"], said["after"]
    rest = {name: value for name, value in said.items() if name not in ("before", "after")} or None
    sides = [side for side in (before, after) if side is not None]
    if all(isinstance(side, str) for side in sides) and any("\n" in side for side in sides):
        return Forecast(preview, lines=diffs.between(before, after), rest=rest)
    if any(sides) and all(isinstance(side, dict) for side in sides):
        before, after = before or {}, after or {}
        figures = [Figure(name, _at(before, name), _at(after, name)) for name in before | after]
        return Forecast(preview, figures, rest=rest)
    return Forecast(preview, [Figure("", [before], [after])], rest=rest)


def _at(side: dict[str, Json], name: str) -> list[Json]:
    return [side[name]] if name in side else []
