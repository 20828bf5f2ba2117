"""Each figure of the oversight report has the value that its decisions give it."""

from collections import Counter

import pytest

from interlock.audit.oversight import figures, signs
from interlock.audit.oversight.cases import By, Group, Tag
from interlock.governance.calls import refusals
from interlock.governance.reviews import expiry, sightings
from interlock.protocol.endings import Succeeded
from interlock.protocol.origins import Via
from interlock.protocol.states import EffectKind
from interlock.runs import erasure, lifecycle
from tests.governance import test_grants
from tests.governance.test_rulings import pass_deadline
from tests.support import rows, store_tables
from tests.support.oversight import TWO, asked, carry_out, decide, report, resume

OUTCOMES = (Tag.REVIEWS, Tag.APPROVED, Tag.EDITED, Tag.REJECTED, Tag.EXPIRED, Tag.OTHER)
WAYS = (Tag.IN_BULK, Tag.BY_TOKEN, Tag.BY_GRANT, Tag.WITHOUT_CARD)


def outcomes(people, by):
    """For each name: its reviews, approved, edited, rejected, expired and other."""
    tallies = report(people).figures.by(by)
    return {each.group.name: [each.counts[tag] for tag in OUTCOMES] for each in tallies}


def medians(people):
    tallies = report(people).figures.tallies
    return {g.name: t.median_seconds for g, t in tallies.items() if g.by in (By.ALL, By.REVIEWER)}


def unseen(people):
    return [call.why for call in reversed(report(people).latest_unseen)]


def erase(people, attempt):
    store_tables.create()
    run = rows.end(attempt, Succeeded({}))
    erasure.erase(person=people.ana, thread_id=run.thread_id, reason="Asked for")


def test_each_review_counts_once_by_how_it_ended(people):
    for what in "approve", "approve", 5, 900, "reject":
        decide(people.rosa, asked(people), what)
    decide(people.remy, asked(people, tool="wire"), "reject")
    pass_deadline(asked(people, 'then = "review"\nexpires_after = "1h"'))
    expiry.enforce()
    lifecycle.cancel_run(person=people.otto, run_id=asked(people).run_id)
    asked(people)

    assert outcomes(people, By.ALL) == {"": [8, 3, 1, 2, 1, 1]}
    assert outcomes(people, By.REVIEWER) == {"rosa": [5, 3, 1, 1, 0, 0], "remy": [1, 0, 0, 1, 0, 0]}
    assert outcomes(people, By.TOOL) == {"transfer": [7, 3, 1, 1, 1, 1], "wire": [1, 0, 0, 1, 0, 0]}
    assert outcomes(people, By.RULE) == {"": [7, 3, 1, 2, 0, 1], "the rule": [1, 0, 0, 0, 1, 0]}


@pytest.mark.parametrize(
    ("steps", "whole", "rosa", "remy"),
    [
        (["approve", "approve"], Tag.APPROVED, Tag.APPROVED, Tag.APPROVED),
        ([5, "approve"], Tag.EDITED, Tag.EDITED, Tag.APPROVED),
        ([5, 5], Tag.EDITED, Tag.EDITED, Tag.APPROVED),
        (["approve", 5, "approve"], Tag.EDITED, Tag.APPROVED, Tag.EDITED),
        ([5, 6, "approve"], Tag.EDITED, Tag.EDITED, Tag.EDITED),
        ([5, "reject"], Tag.REJECTED, Tag.EDITED, Tag.REJECTED),
        (["approve", "reject"], Tag.REJECTED, Tag.APPROVED, Tag.REJECTED),
    ],
)
def test_of_two_people_each_is_counted_by_what_they_did(people, steps, whole, rosa, remy):
    def only(verdict):
        return [int(tag in (Tag.REVIEWS, verdict)) for tag in OUTCOMES]

    review = asked(people, TWO)
    for person, what in zip([people.rosa, people.remy, people.rosa], steps, strict=False):
        review = decide(person, review, what)
    assert outcomes(people, By.RULE) == {"the rule": only(whole)}
    assert outcomes(people, By.REVIEWER) == {"rosa": only(rosa), "remy": only(remy)}


def test_a_vote_on_a_review_that_expires_counts_as_both(people):
    pass_deadline(decide(people.rosa, asked(people, TWO + '\nexpires_after = "1h"')))
    expiry.enforce()
    assert outcomes(people, By.ALL) == {"": [1, 0, 0, 0, 1, 0]}
    assert outcomes(people, By.REVIEWER) == {"rosa": [1, 1, 0, 0, 1, 0]}


def test_an_edit_that_a_rule_denies_is_its_editors_edit(people):
    decide(people.rosa, asked(people, 'when = "args.amount > 1000"\nthen = "deny"'), 5000)
    assert outcomes(people, By.ALL) == {"": [1, 0, 0, 1, 0, 0]}
    assert outcomes(people, By.REVIEWER) == {"rosa": [1, 0, 1, 0, 0, 0]}


def test_times_are_medians_of_those_who_had_the_card(people):
    for seconds in 200, 300, 90_000:
        decide(people.rosa, asked(people), after=seconds)
    decide(people.rosa, asked(people))
    review = decide(people.remy, asked(people, TWO), after=5000)
    decide(people.ana, review, after=7000)
    assert medians(people) == {"": 5000, "rosa": 300, "remy": 5000, "ana": 7000}


def test_the_shares_in_bulk_by_token_and_by_grant(people):
    decide(people.remy, asked(people), after=60)
    decide(people.remy, asked(people), bulk=True)
    decide(people.remy, asked(people), via=Via.CLI)
    decide(people.remy, asked(people), via=Via.API, bulk=True)
    attempt = test_grants.granted(people)
    assert all(test_grants.is_covered(attempt, test_grants.call(n)) for n in (2, 3, 4))
    lifecycle.cancel_run(person=people.otto, run_id=asked(people).run_id)

    found = report(people).figures
    remy, rosa = found.by(By.REVIEWER)
    assert [remy.share(tag) for tag in WAYS] == [0.5, 0.5, 0, 0.75]
    assert [rosa.share(tag) for tag in WAYS] == [0, 0, 0.75, 0.25]
    assert [found.whole.share(tag) for tag in WAYS] == [2 / 8, 2 / 8, 3 / 8, 4 / 8]
    assert outcomes(people, By.REVIEWER)["rosa"] == [1, 1, 0, 0, 0, 0]


def test_a_decision_of_an_earlier_release_is_counted_and_not_held_against_anybody(
    people, monkeypatch
):
    monkeypatch.setattr(sightings, "before_deciding", lambda *_: {})
    resume(decide(people.rosa, asked(people, effect_kind="irreversible")))
    found = report(people)
    counts = found.figures.whole.counts
    assert [counts[tag] for tag in (Tag.APPROVED, Tag.UNRECORDED, Tag.WITHOUT_CARD)] == [1, 1, 0]
    assert (found.figures.whole.median_seconds, found.findings) == (None, [])
    assert (found.unseen, found.uncertain) == (0, 1)


def test_a_quick_approval_of_an_irreversible_call_is_a_sign(people):
    def quickly(person, what, kind):
        review = asked(people, effect_kind=kind)
        # A sighting that is dated ahead gives 0 s, however busy the machine is.
        decide(person, review, what, after=-60)

    quickly(people.rosa, "approve", "irreversible")
    quickly(people.remy, "reject", "irreversible")
    quickly(people.remy, "approve", "undeclared")
    decide(people.ana, asked(people, effect_kind="irreversible"), after=3)
    found = report(people)
    assert [(each.reviewer, each.sign.tag, each.count) for each in found.findings] == [
        ("rosa", Tag.QUICK_IRREVERSIBLE, 1)
    ]
    assert found.figures.whole.counts[Tag.QUICK] == 2


def test_ten_approvals_with_no_card_are_a_sign(people):
    for _ in range(10):
        assert report(people).findings == []
        decide(people.rosa, asked(people), bulk=True)
    [finding] = report(people).findings
    assert finding.words == "10 of 10 approvals came with no card shown"


@pytest.mark.parametrize(
    ("counts", "titles"),
    [
        ({Tag.TIMED: 10, Tag.QUICK: 5}, ["Mostly quick"]),
        ({Tag.TIMED: 11, Tag.QUICK: 5}, []),
        ({Tag.TIMED: 9, Tag.QUICK: 9}, []),
        ({Tag.TIMED: 5, Tag.BLIND: 5}, ["Mostly without the card"]),
        ({Tag.TIMED: 6, Tag.BLIND: 5}, []),
        ({Tag.JUDGED: 50, Tag.UNCHANGED: 49}, ["Hardly ever objects"]),
        ({Tag.JUDGED: 49, Tag.UNCHANGED: 48}, []),
        ({Tag.JUDGED: 29, Tag.UNCHANGED: 29}, []),
    ],
)
def test_a_sign_shows_from_its_threshold_on(counts, titles):
    group = Group(By.REVIEWER, "rosa")
    found = signs.among(figures.Figures({group: figures.Tally(group, Counter(counts))}))
    assert [each.sign.title for each in found] == titles


def test_irreversible_calls_that_nobody_saw_say_how_they_came_to_run(people):
    resume(decide(people.rosa, asked(people), after=30))
    resume(decide(people.rosa, decide(people.remy, asked(people, TWO), after=30), via=Via.API))
    resume(decide(people.rosa, asked(people), bulk=True), kind=EffectKind.UNDECLARED)
    assert unseen(people) == []

    resume(decide(people.rosa, asked(people), bulk=True))
    resume(decide(people.rosa, asked(people), via=Via.CLI))
    carry_out(rows.running(people.otto))
    attempt = test_grants.granted(people)
    assert test_grants.is_covered(attempt, test_grants.call(2))
    # The guard refuses a grant's own call if it is irreversible. The code may make another.
    carry_out(attempt, key="own", amount=2)
    rows.set_rule('then = "allow"')
    attempt = rows.running(people.otto)
    refusals.answer(attempt, [rows.call()])
    carry_out(attempt)
    assert unseen(people) == [
        "Approved by rosa on the bulk page",
        "Approved by rosa with a token, on the command line",
        "No gate or rule asked for a review",
        "A grant of rosa covered it",
        'The rule "the rule" allowed it',
    ]


def test_seeing_a_card_before_its_edit_is_not_seeing_what_ran(people):
    review = decide(people.rosa, asked(people, TWO), after=30)
    review = decide(people.remy, review, 5, via=Via.API)
    resume(decide(people.ana, review, bulk=True), amount=5)
    assert unseen(people) == [
        "Approved by remy with a token, through the API and ana on the bulk page"
    ]


def test_a_call_that_the_code_makes_itself_was_seen_only_with_the_approved_arguments(people):
    [review] = rows.waiting(people.otto, rows.call(key=""))
    attempt = resume(decide(people.rosa, review, after=30), key="own")
    assert unseen(people) == []
    carry_out(attempt, key="other", amount=1)
    assert unseen(people) == ["No gate or rule asked for a review"]


def test_an_erasure_changes_no_figure(people):
    review = decide(people.rosa, asked(people, TWO, effect_kind="irreversible"), 5, after=300)
    attempts = [resume(decide(people.remy, review, after=-60), amount=5)]
    attempts.append(resume(decide(people.rosa, asked(people), via=Via.API, bulk=True)))
    attempts.append(test_grants.granted(people))
    assert test_grants.is_covered(attempts[-1], test_grants.call(2))
    before, calls = report(people), unseen(people)
    assert (len(before.findings), len(calls)) == (1, 1)
    for attempt in attempts:
        erase(people, attempt)
    after = report(people)
    assert (after.figures, after.findings, unseen(people)) == (
        before.figures,
        before.findings,
        calls,
    )


def test_an_erased_call_that_only_its_arguments_tied_to_a_review_is_uncertain(people):
    [review] = rows.waiting(people.otto, rows.call(key=""))
    erase(people, resume(decide(people.rosa, review, after=30), key="own"))
    assert (report(people).unseen, report(people).uncertain) == (0, 1)
