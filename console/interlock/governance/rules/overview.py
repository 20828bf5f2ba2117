"""The policy as people read it: what is in force, how often each rule has matched, and history."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Now

from interlock.accounts import access
from interlock.governance.rules import limits, projects, versions
from interlock.models import Agent, Person, PolicyVersion, Ruling
from interlock.protocol.errors import NotFound
from interlock.protocol.rules import DEFAULT_RULE, Rule, Then
from interlock.runs import agents

RECENT = timedelta(days=30)


@dataclass(frozen=True)
class InForce:
    """Agents of different projects may be under different versions."""

    version: PolicyVersion
    agents: list[str]

    @property
    def rules(self) -> list[Rule]:
        return versions.parsed(self.version.digest).policy.rules


@dataclass(frozen=True)
class Matches:
    rule: Rule
    count: int
    # How many of those went to review in spite of the rule: past its limit, or for an error.
    diverted: int
    # For a rule with a limit: the most that anybody has used of it.
    fullest: Decimal | None


def require_reader(person: Person) -> None:
    needs = "reading the policy needs the reviewer, operator or auditor role"
    access.require(access.may_read_rules(person), needs)


def in_force(person: Person) -> list[InForce]:
    """The newest first. An agent that has never had a policy is in none."""
    require_reader(person)
    hosted = agents.offered()
    if not (hosted or agents.ready_workers().exists()):
        hosted = Agent.objects.filter(is_service=False).order_by("name")
    services = dict(
        Agent.objects.filter(is_service=True).order_by("name").values_list("name", "policy")
    )
    graphless = [each.policy for each in projects.known() if each.is_served and not each.graphs]
    digests = {*(agent.policy for agent in hosted), *services.values(), *graphless}
    candidates = list(PolicyVersion.objects.filter(digest__in=digests).order_by("-number"))
    left, found = [agent.name for agent in hosted], []
    for version in candidates:
        if own := [name for name in left if name in version.agents]:
            found.append(InForce(version, own))
            left = [name for name in left if name not in own]
    # Services are listed with the agents that have the same text, if there are any.
    for version in candidates:
        is_wanted = version.digest in (*services.values(), *graphless)
        if is_wanted and all(each.version.digest != version.digest for each in found):
            found.append(InForce(version, []))
    for name, digest in services.items():
        if same := next((each for each in found if each.version.digest == digest), None):
            same.agents.append(name)
    return sorted(found, key=lambda each: -each.version.number)


def matches(current: InForce) -> list[Matches]:
    """A rule goes by its name, across versions."""
    if not current.rules:
        return []
    recent = Ruling.objects.filter(created_at__gt=Now() - RECENT, run__agent__in=current.agents)
    rows = recent.values_list("rule", "then").annotate(Count("call_key", distinct=True))
    totals: Counter[str] = Counter()
    reviewed: Counter[str] = Counter()
    for name, then, count in rows:
        totals[name] += count
        reviewed[name] += count if then == Then.REVIEW else 0
    masks = versions.parsed(current.version.digest).policy.masks
    return [
        Matches(
            rule,
            totals[rule.name],
            0 if rule.then == Then.REVIEW else reviewed[rule.name],
            limits.fullest(rule.name, rule.limit)
            if rule.limit and not rule.limit.adds_up_secrets(masks)
            else None,
        )
        for rule in current.rules
    ]


def reviewed_by_default() -> int | None:
    """How many recent calls of services no rule has matched. None if there is no service."""
    if not Agent.objects.filter(is_service=True).exists():
        return None
    recent = Ruling.objects.filter(created_at__gt=Now() - RECENT, rule=DEFAULT_RULE)
    return recent.values("call_key").distinct().count()


def history(person: Person) -> QuerySet[PolicyVersion]:
    require_reader(person)
    return PolicyVersion.objects.defer("text")


def with_previous(person: Person, number: int) -> tuple[PolicyVersion, PolicyVersion | None]:
    """A version, and the one that it replaced."""
    require_reader(person)
    version = PolicyVersion.objects.filter(number=number).first()
    if version is None:
        raise NotFound(f"There is no version {number} of the policy.")
    related = Q(agents__overlap=version.agents)
    if version.project_id:
        related |= Q(project_id=version.project_id)
    earlier = PolicyVersion.objects.filter(related, number__lt=number)
    return version, earlier.order_by("number").last()
