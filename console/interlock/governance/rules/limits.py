"""Counts what the limits of `allow` rules have let through. The caller holds the run's lock.

A call is checked and counted under the audit chain's lock, which every transaction takes last. So
of two runs that race for the same room, the second sees the first.
"""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, Sum
from django.db.models.functions import Now

from interlock.audit import trail
from interlock.governance.rules import rulebooks, versions
from interlock.models import Effect, LimitUse, Run
from interlock.policy import limits
from interlock.policy import rules as policy
from interlock.protocol.limits import Limit
from interlock.protocol.rules import Judgement, Rule
from interlock.protocol.states import EffectStatus
from interlock.protocol.values import Json

# Longer than most windows, so that a window which is made longer finds its history.
_KEPT = timedelta(days=35)
_FOR_EVER = timedelta(days=3650)


@dataclass(frozen=True)
class Call:
    key: str
    tool: str
    facts: Json
    # Hand-written code gets a model's proposal, may ask about it, and may then bring it to the
    # guard. Each of the three has its own key, and together they count once.
    proposal_key: str = ""
    is_at_guard: bool = False

    @property
    def digest(self) -> str:
        return rulebooks.digest_of(self.tool, self.facts)


def judge(rules: list[Rule], run: Run, call: Call) -> Judgement | None:
    """As `rulebooks.judge`, but a call that would pass a limit goes to review."""
    judgement = rulebooks.judge(rules, run, call.tool, call.facts)
    rule = policy.limiting(rules, judgement, call.tool)
    if rule and rule.limit and (why := _excess(run, rule.name, rule.limit, call)):
        spent = {rule.name: rule.limit.refusal(rule.name, why)}
        return rulebooks.judge(rules, run, call.tool, call.facts, spent)
    return judgement


def count(run: Run, call: Call, effect_id: str | None = None) -> None:
    """For a call that starts, or that goes to code which could carry it out without the guard.

    One that a person has approved past the limit counts too.
    """
    rules = versions.of_run(run).policy.rules
    if not any(rule.limit for rule in rules):
        return
    rule = policy.limiting(rules, rulebooks.judge(rules, run, call.tool, call.facts), call.tool)
    if not (rule and rule.limit):
        return
    try:
        use = _use(run, rule.name, rule.limit, call)
    except limits.Uncountable:
        return
    trail.lock()
    row = _own(LimitUse.objects.filter(scope=use.scope), run, call) or LimitUse(run_id=run.pk)
    row.basis, row.scope, row.amount = limits.basis(rule.name, rule.limit), use.scope, use.amount
    row.call_key, row.asked_as = call.key, row.asked_as or call.proposal_key or call.digest
    row.effect_id = effect_id or row.effect_id
    row.created_at = run.locked_at
    window = timedelta(seconds=rule.limit.per) if rule.limit.per else _FOR_EVER
    row.kept_until = run.locked_at + max(window, _KEPT)
    row.save()


def owners_of(run: Run) -> dict[str, str]:
    return {
        "agent": run.agent,
        "requester": run.requester_name,
        "thread": str(run.thread_id),
        "run": str(run.pk),
    }


def has_counted(effect_id: UUID) -> bool:
    return LimitUse.objects.filter(effect_id=effect_id).exists()


def fullest(rule: str, limit: Limit) -> Decimal:
    """The most that one agent, run, customer or the like has used."""
    uses = _in_window(limit).filter(basis=limits.basis(rule, limit))
    totals = uses.values("scope").annotate(total=Sum("amount"))
    return totals.order_by("-total").values_list("total", flat=True).first() or Decimal()


def forget_old() -> None:
    LimitUse.objects.filter(kept_until__lt=Now()).delete()


def _excess(run: Run, rule: str, limit: Limit, call: Call) -> str:
    try:
        use = _use(run, rule, limit, call)
    except limits.Uncountable as error:
        return str(error)
    trail.lock()
    others = _in_window(limit).filter(scope=use.scope)
    if own := _own(others, run, call):
        if own.amount >= use.amount:
            return ""
        others = others.exclude(pk=own.pk)
    why = limit.excess(others.aggregate(used=Sum("amount", default=0))["used"], use.amount)
    return "This call does not fit." if why and limit.adds_up_secrets(run.masks) else why


def _use(run: Run, rule: str, limit: Limit, call: Call) -> limits.Use:
    return limits.use_of(rule, limit, call.facts, owners_of(run))


def _in_window(limit: Limit) -> QuerySet[LimitUse]:
    """A call that is in flight counts, and so does one whose outcome is unknown."""
    failed = Effect.objects.filter(pk=OuterRef("effect_id"), status=EffectStatus.FAILED)
    uses = LimitUse.objects.filter(~Exists(failed))
    return uses.filter(created_at__gt=Now() - timedelta(seconds=limit.per)) if limit.per else uses


def _own(uses: QuerySet[LimitUse], run: Run, call: Call) -> LimitUse | None:
    """The room that this call has taken already."""
    of_run = uses.filter(run_id=run.pk)
    if call.is_at_guard:
        earlier = Q(effect_id=None, asked_as__in=[call.proposal_key, call.digest])
    elif call.key == call.proposal_key:
        # A node that runs again is handed its proposal again.
        earlier = Q(asked_as=call.key)
    else:
        earlier = Q(call_key=call.proposal_key)
    return of_run.filter(call_key=call.key).first() or of_run.filter(earlier).first()
