"""Reviews that were seen and decided in each way, and the report on them."""

from datetime import timedelta

from django.db.models import F

from interlock.audit.oversight import periods, reports
from interlock.governance.calls import guard, journal, refusals
from interlock.governance.reviews import deciding, sightings
from interlock.models import Sighting
from interlock.protocol import origins
from interlock.protocol.endings import Paused
from interlock.protocol.origins import Via
from interlock.protocol.states import EffectKind, EffectStatus
from interlock.protocol.wire import Finish
from tests.support import rows

TWO = 'then = "review"\napprovals = 2'


def asked(people, rule="", **call):
    rows.set_rule(rule)
    attempt, question = rows.running(people.otto), rows.call(**call)
    refusals.answer(attempt, [question])
    return rows.end(attempt, Paused([question])).reviews.get()


def decide(person, review, what="approve", *, after=None, via=Via.WEB, bulk=False):
    """`what` is a decision's type or the amount of an edit, made `after` seconds with the card."""
    if after is not None:
        sightings.record(
            person=person,
            review=review,
            version=review.version,
            mark="",
            parts_of=lambda _: {},
            with_decision=False,
        )
        seen = Sighting.objects.filter(review=review, person=person, version=review.version)
        seen.update(created_at=F("created_at") - timedelta(seconds=after))
    body = {"type": "edit", "args": {"amount": what}} if isinstance(what, int) else {"type": what}
    how = {"bulk": True} if bulk else {}
    with origins.through(via):
        return deciding.decide(
            person=person, review_id=review.pk, body=body, version=review.version, **how
        )


def carry_out(attempt, kind=EffectKind.IRREVERSIBLE, **call):
    started = guard.begin(attempt, rows.begin(kind=kind, **call))
    finish = Finish(
        effect_id=started.effect_id, status=EffectStatus.SUCCEEDED, result=("json", b'"paid"')
    )
    journal.finish(attempt, finish)
    return attempt


def resume(review, **call):
    return carry_out(rows.claim(review.run)[0], **call)


def report(people, **days):
    return reports.of(people.aldo, periods.parse(**days))
