"""What cards say beside their reviews, read once for all the cards of a page."""

import json
from collections import defaultdict
from datetime import datetime
from functools import cached_property
from uuid import UUID

from django.db.models import F, TextField
from django.db.models.functions import Left

from interlock.governance.reviews.precedents import Precedents, before
from interlock.governance.rules import rulebooks
from interlock.models import Agent, Effect, OutsideCall, Preview, Review, Run, Vote
from interlock.protocol.decisions import DecisionType
from interlock.protocol.rules import Terms
from interlock.protocol.states import ENDED, EffectStatus, ReviewStatus, RunStatus
from interlock.protocol.values import Json
from interlock.runs import elsewhere

# A thread, and the digest of a call on it. Identical calls have the same.
_Call = tuple[UUID, str]
# An input may be megabytes, and a card is rendered for each push.
_LONGEST_INPUT = 64_000


class Surroundings:
    """Of some reviews. Nothing is read until it is asked for."""

    def __init__(self, reviews: list[Review]) -> None:
        self._reviews = reviews
        self._threads = {review.run.thread_id for review in reviews}
        self._digests = {review.call_digest for review in reviews if review.call_digest}

    def others_pending(self, review: Review) -> int:
        """On its run."""
        return len(self._pending[review.run_id] - {review.pk})

    def code_has_changed(self, review: Review) -> bool:
        """Since it asked. That includes an agent that is gone."""
        if review.attempt is None:
            return False
        return self._revisions.get(review.run.agent) != review.attempt.revision

    def votes(self, review: Review) -> list[Vote]:
        """On its current version."""
        return [vote for vote in self.all_votes(review) if vote.version == review.version]

    def all_votes(self, review: Review) -> list[Vote]:
        """The earliest first."""
        return self._votes[review.pk] if review.terms else []

    def input(self, review: Review) -> Json:
        """Of its run. None if that is too long to read."""
        return self._inputs[review.run_id]

    def preview(self, review: Review) -> Preview | None:
        return self._previews.get(review.pk)

    def outside_call(self, review: Review) -> OutsideCall | None:
        return self._outside_calls.get(review.pk)

    def precedents(self, review: Review) -> Precedents | None:
        """From before it was asked, so that a later decision moves nothing on an open card."""
        return self._precedents.get((review.run.agent, review.tool, review.asked_at))

    def shortfall(self, review: Review, terms: Terms) -> str:
        return rulebooks.shortfall(terms, review.run.requester_id, self._reviewers)

    def has_unknown_twin(self, review: Review) -> bool:
        return review.is_pending and _call_of(review) in self._unknown

    def earlier_rejection(self, review: Review) -> Review | None:
        """Of an identical call on the same thread."""
        same = self._rejections[_call_of(review)]
        return next((r for r in same if r.closed_at and r.closed_at < review.created_at), None)

    def runs_waiting_on_effect(self, review: Review) -> set[UUID]:
        """The live runs whose call goes on once this card's unknown outcome is settled."""
        return self._waiting[review.effect_id]

    @cached_property
    def _pending(self) -> defaultdict[UUID, set[UUID]]:
        runs = {review.run_id for review in self._reviews}
        pending = Review.objects.filter(run__in=runs, status=ReviewStatus.PENDING)
        found = defaultdict(set)
        for run_id, review_id in pending.values_list("run", "pk"):
            found[run_id].add(review_id)
        return found

    @cached_property
    def _revisions(self) -> dict[str, str]:
        named = Agent.objects.filter(name__in={review.run.agent for review in self._reviews})
        return dict(named.values_list("name", "revision"))

    @cached_property
    def _votes(self) -> defaultdict[UUID, list[Vote]]:
        cast = Vote.objects.filter(review__in=self._reviews).select_related("person")
        found = defaultdict(list)
        for vote in cast.order_by("created_at"):
            found[vote.review_id].append(vote)
        return found

    @cached_property
    def _inputs(self) -> dict[UUID, Json]:
        runs = Run.objects.filter(pk__in={review.run_id for review in self._reviews})
        start = Left("input", _LONGEST_INPUT, output_field=TextField())
        return {
            run_id: (json.loads(text) or {}) if len(text) < _LONGEST_INPUT else None
            for run_id, text in runs.values_list("pk", start)
        }

    @cached_property
    def _previews(self) -> dict[UUID, Preview]:
        return {each.review_id: each for each in Preview.objects.filter(review__in=self._reviews)}

    @cached_property
    def _outside_calls(self) -> dict[UUID, OutsideCall]:
        return elsewhere.calls_of(self._reviews)

    @cached_property
    def _precedents(self) -> dict[tuple[str, str, datetime], Precedents]:
        calls = [review for review in self._reviews if review.is_pending and review.tool]
        return before({(review.tool, review.asked_at) for review in calls})

    @cached_property
    def _reviewers(self) -> rulebooks.Reviewers:
        return rulebooks.reviewers()

    @cached_property
    def _unknown(self) -> set[_Call]:
        same = Effect.objects.filter(thread__in=self._threads, digest__in=self._digests)
        return set(same.filter(status=EffectStatus.UNKNOWN).values_list("thread", "digest"))

    @cached_property
    def _rejections(self) -> defaultdict[_Call, list[Review]]:
        """The latest first."""
        rejections = Review.objects.filter(
            run__thread__in=self._threads,
            call_digest__in=self._digests,
            decision_type=DecisionType.REJECT,
        ).annotate(on_thread=F("run__thread"))
        found: defaultdict[_Call, list[Review]] = defaultdict(list)
        for each in rejections.defer("args", "value", "schema", "raised").order_by("-closed_at"):
            found[each.on_thread, each.call_digest].append(each)
        return found

    @cached_property
    def _waiting(self) -> defaultdict[UUID | None, set[UUID]]:
        effects = {review.effect_id for review in self._reviews if review.effect_id}
        cards = Review.objects.filter(effect__in=effects, status=ReviewStatus.PENDING)
        alive = cards.exclude(run__status__in=[*ENDED, RunStatus.CANCELLING])
        found: defaultdict[UUID | None, set[UUID]] = defaultdict(set)
        for effect_id, run_id in alive.values_list("effect", "run"):
            found[effect_id].add(run_id)
        return found


def _call_of(review: Review) -> _Call:
    return review.run.thread_id, review.call_digest
