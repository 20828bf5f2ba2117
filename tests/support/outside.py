"""A service's calls, made through the same functions that both doors call."""

from datetime import timedelta

import pgtrigger
from django.db.models import F

from interlock.accounts.services import add_service
from interlock.governance.outside import asking, reporting
from interlock.governance.reviews.deciding import decide
from interlock.models import OutsideCall, Review, Run, Token
from interlock.protocol.outside import Asked, Outcome
from interlock.protocol.states import EffectStatus
from tests.support import rows

IRREVERSIBLE = '[tools.pay]\neffect = "irreversible"\n'


def rule(then, more=""):
    return f'[[rules]]\nname = "the rule"\ntool = "pay"\nthen = "{then}"\n{more}\n'


class Caller:
    def __init__(self, people, name="shop"):
        self.people, self.name, self.service = people, name, add_service(name)

    def set_policy(self, *parts):
        rows.set_policy("".join(parts), self.name)

    def ask(self, amount=70, call_id="one", **more):
        fields = {"tool": "pay", "args": {"amount": amount}, "thread": "order 1"} | more
        return asking.ask(self.service, Asked(call_id=call_id, **fields))

    def report(self, answer, status="succeeded", **more):
        return reporting.report(
            self.service, answer.id, Outcome(status=EffectStatus(status), **more)
        )

    def decide(self, answer, type="approve", **more):
        body = {"type": type, **more}
        return decide(person=self.people.rosa, review_id=answer.review_id, body=body)

    def started(self, *what, **more):
        """Asks, is approved, and collects the approval."""
        self.decide(self.ask(*what, **more))
        answer = self.ask(*what, **more)
        assert answer.verdict == "proceed"
        return answer

    def settle(self, type, **more):
        card = Review.objects.get(kind="unknown_outcome", status="pending")
        return decide(person=self.people.otto, review_id=card.pk, body={"type": type, **more})


def lose_token(console, secret, how):
    change = {
        "expired": "UPDATE interlock_token SET expires_at = now()",
        "revoked": "DELETE FROM interlock_token",
    }[how]
    assert console.sql(f"{change} WHERE digest = %s RETURNING id", Token.digest_of(secret))


def let_pass(**span):
    """Moves the times that deadlines count from into the past."""
    gone = timedelta(**span)
    Run.objects.update(status_at=F("status_at") - gone, step_at=F("step_at") - gone)
    OutsideCall.objects.update(report_by=F("report_by") - gone, started_at=F("started_at") - gone)
    with pgtrigger.ignore("interlock.Review:decided_once"):
        Review.objects.update(closed_at=F("closed_at") - gone, expires_at=F("expires_at") - gone)
