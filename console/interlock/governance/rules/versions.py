"""The stored versions of `interlock.toml`, and which of them is in force for each agent.

The rules are read from here at each call, so a worker's own copy of the file decides nothing.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.db.models.functions import Collate

from interlock.audit import trail
from interlock.models import Agent, PolicyVersion, Rulebook, Run
from interlock.notifications import outbox
from interlock.policy import reading, rules
from interlock.policy.model import Policy
from interlock.protocol import values
from interlock.protocol.states import EffectKind, Owner
from interlock.protocol.wire import Begin

FILE = "interlock.toml"


@dataclass(frozen=True)
class Parsed:
    # Of the file's text. Empty for an empty file, or none.
    digest: str
    policy: Policy
    # The digest of its rules alone.
    rulebook: str


@dataclass(frozen=True, kw_only=True)
class Saved:
    """A worker's copy of the file."""

    text: str
    at: datetime
    # The digest of what the worker had read there before.
    replaces: str | None = None
    # Whether a worker that is ready serves any of the same agents.
    has_company: bool = False


NONE = Parsed("", Policy(), "")
# A stored text never changes.
_parsed = {"": NONE}


def digest_of(text: str) -> str:
    return text and values.digest(text)[:16]


def parsed(digest: str) -> Parsed:
    if digest not in _parsed:
        _parse(PolicyVersion.objects.filter(digest=digest).earliest("number").text)
    return _parsed[digest]


def of_run(run: Run) -> Parsed:
    """What is in force for a locked run."""
    return parsed(run.policy_digest or "")


def is_irreversible(run: Run, tool: str) -> bool:
    return of_run(run).policy.for_tool(tool).get("effect") == EffectKind.IRREVERSIBLE


def tightened(run: Run, call: Begin) -> Begin:
    """An executor that was busy makes one more call before it hears of a new version."""
    if is_irreversible(run, call.tool):
        return dataclasses.replace(call, kind=EffectKind.IRREVERSIBLE)
    return call


def of_agent(name: str) -> Parsed:
    return parsed(Agent.objects.filter(name=name).values_list("policy", flat=True).first() or "")


def in_force(agents: Sequence[str]) -> dict[str, Parsed]:
    digests = Agent.objects.filter(name__in=agents).values_list("name", "policy")
    return {name: parsed(digest) for name, digest in digests}


@transaction.atomic
def offer(saved: Saved, agents: Sequence[str], worker: str, is_saved: Callable[[], bool]) -> None:
    """Applies a worker's copy, except where it is an old version that has been replaced."""
    rows = _locked(agents)
    # While this waited for the lock, another worker may have applied a later save of the same file.
    if is_saved():
        _apply(saved.text, [row for row in rows if _is_news(saved, row)], worker)


@transaction.atomic
def apply(text: str, agents: Sequence[str], source: str) -> PolicyVersion | None:
    """None if this text is in force already. `source` says where it came from."""
    return _apply(text, _locked(agents), source)


def _locked(agents: Sequence[str]) -> list[Agent]:
    rows = Agent.objects.select_for_update().filter(name__in=agents)
    return list(rows.only("name", "policy", "rulebook").order_by(Collate("name", "C")))


def _is_news(saved: Saved, agent: Agent) -> bool:
    history = PolicyVersion.objects.filter(agents__contains=[agent.name])
    return (
        agent.policy == saved.replaces
        or not history.filter(digest=digest_of(saved.text)).exists()
        # A fresh checkout of an old commit looks newly saved too, so that counts only when alone.
        or not (saved.has_company or history.filter(created_at__gte=saved.at).exists())
    )


def _apply(text: str, agents: list[Agent], source: str) -> PolicyVersion | None:
    new = _parse(text)
    names = [a.name for a in agents if (a.policy, a.rulebook) != (new.digest, new.rulebook)]
    _set([agent.name for agent in agents], new)
    if not names:
        return None
    if new.rulebook:
        stored = {"rules": values.plain(new.policy.rules)}
        Rulebook.objects.get_or_create(digest=new.rulebook, defaults=stored)
    version = PolicyVersion.objects.create(
        text=text, digest=new.digest, rulebook=new.rulebook, agents=names, source=source
    )
    detail: dict[str, object] = {"policy": new.rulebook, "rules": new.policy.rules, "agents": names}
    detail |= {"version": version.number, "digest": new.digest, "source": source, "text": text}
    trail.record("policy.loaded", owner=Owner.POLICY, detail=detail)
    return version


def _set(agents: list[str], new: Parsed) -> None:
    """Copies what queries need of the policy to the agents' rows."""
    for name in agents:
        Agent.objects.filter(name=name).update(
            policy=new.digest,
            rulebook=new.rulebook,
            masks=new.policy.masks,
            budgets=dataclasses.asdict(new.policy.budgets_of(name)),
            max_runs=new.policy.max_runs_of(name),
        )
    outbox.publish(agents, new.policy.destinations)


def _parse(text: str) -> Parsed:
    digest = digest_of(text)
    if digest not in _parsed:
        policy = reading.parse(text, FILE)
        _parsed[digest] = Parsed(digest, policy, rules.digest(policy.rules))
    return _parsed[digest]
