"""Rulebooks, the rulings on a call, and whether a review's approvals can be had."""

from collections.abc import Iterable
from uuid import UUID

from django.db.models import QuerySet

from interlock.accounts import access
from interlock.database import prepared
from interlock.governance.masks import masked_values
from interlock.models import Agent, Person, Review, Rulebook, Ruling, Run, Vote
from interlock.policy import rules as policy
from interlock.policy.conditions import Facts
from interlock.protocol import schemas, values
from interlock.protocol.interrupts import Question
from interlock.protocol.rules import Judgement, Rule, Terms, Then
from interlock.protocol.states import Role
from interlock.protocol.values import Json

# The groups of each person who may approve, by the person's id.
Reviewers = dict[int, list[str]]

# A rulebook never changes.
_books: dict[str, list[Rule]] = {"": []}


def book(digest: str) -> list[Rule]:
    if digest not in _books:
        _books[digest] = [Rule.from_json(each) for each in Rulebook.objects.get(pk=digest).rules]
    return _books[digest]


def digest_of(tool: str, facts: Json) -> str:
    return values.digest([tool, facts])


def judge(
    rules: list[Rule], run: Run, tool: str, args: Json, spent: dict[str, str] | None = None
) -> Judgement | None:
    """It reads no history, so it takes a limit to have room unless its rule is in `spent`."""
    if not policy.about(rules, run.agent, tool):
        return None
    return policy.judge(rules, facts_of(run, tool, args), spent)


def facts_of(run: Run, tool: str, args: Json) -> Facts:
    requester = run.requester
    return Facts(
        args=args,
        tool=tool,
        agent=run.agent,
        requester=run.requester_name,
        roles=requester.roles if requester else [],
        groups=requester.groups if requester else [],
    )


def judge_edit(review: Review, args: Json) -> tuple[Judgement | None, str]:
    """By today's rules, whose digest comes with it. Here only the tool's schema can coerce the
    arguments, so the guard judges them once more before they run."""
    digest = Agent.objects.filter(name=review.run.agent).values_list("rulebook", flat=True).first()
    if not digest:
        return None, ""
    reveal = masked_values.of_thread(review.run.thread_id).reveal
    facts = schemas.coerced(reveal(review.schema), reveal(args))
    return judge(book(digest), review.run, review.tool, facts), digest


@prepared.query
def rulings(run_id: UUID, call_key: str) -> QuerySet[Ruling]:
    return Ruling.objects.filter(run=run_id, call_key=call_key).order_by("created_at")


def ruling_on(run_id: UUID, question: Question) -> Ruling | None:
    found = reversed(rulings(run_id, question.key))
    return next((r for r in found if r.digest == digest_of(question.tool, question.facts)), None)


@prepared.query
def _votes(review_id: UUID, version: int) -> QuerySet[Vote]:
    found = Vote.objects.filter(review=review_id, version=version)
    return found.select_related("person").order_by("created_at")


def votes(review: Review) -> list[Vote]:
    """On its current version."""
    return _votes(review.pk, review.version) if review.terms else []


def tally(review: Review, given: list[Vote] | None = None) -> list[tuple[Terms, list[Vote]]]:
    """The approvals of somebody who has lost their access since count no longer.

    `given` are its votes, from a caller that has read them already.
    """
    cast = [
        vote
        for vote in (votes(review) if given is None else given)
        if not review.is_pending or access.holds(vote.person, Role.REVIEWER)
    ]
    return [
        (terms, [vote for vote in cast if place in vote.counts_for])
        for place, terms in enumerate(review.rules)
    ]


def reviewers() -> Reviewers:
    able = Person.objects.filter(is_active=True, roles__overlap=[Role.REVIEWER, Role.ADMIN])
    return dict(able.values_list("pk", "groups"))


def shortfall(terms: Terms, requester_id: int | None = None, given: Reviewers | None = None) -> str:
    """Says so if too few people could ever approve, escalation included.

    `given` are the reviewers, from a caller that has read them already.
    """
    wanted = {name for name in (terms.group, terms.escalate_to) if name}
    able = {
        person_id
        for person_id, groups in (reviewers() if given is None else given).items()
        if not wanted or wanted.intersection(groups)
    }
    if not terms.allow_requester:
        able -= {requester_id}
    if (count := len(able)) >= terms.approvals:
        return ""
    there = {0: "nobody", 1: "only 1 person"}.get(count, f"only {count} people")
    where = f" to the group {terms.group}" if terms.group else ""
    return (
        f'The rule "{terms.rule}" needs {terms.needs}, and {there} can approve. '
        f"An admin can add reviewers{where} on the People page."
    )


def shortfalls(digests: Iterable[str]) -> list[str]:
    reviews = [rule for digest in set(digests) for rule in book(digest) if rule.then == Then.REVIEW]
    able = reviewers() if reviews else {}
    found = dict.fromkeys(shortfall(rule.terms, given=able) for rule in reviews)
    return [words for words in found if words]
