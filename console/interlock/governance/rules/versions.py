"""The stored versions of `interlock.toml`, and which of them is in force for each agent.

The rules are read from here at each call, so a worker's own copy of the file decides nothing.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Collate

from interlock.audit import trail
from interlock.governance.rules import projects
from interlock.governance.rules.projects import Folder
from interlock.models import Agent, PolicyVersion, Project, Rulebook, Run
from interlock.notifications import outbox
from interlock.policy import reading, rules
from interlock.policy.model import Policy
from interlock.protocol import values
from interlock.protocol.states import EffectKind, Owner
from interlock.protocol.wire import Begin

FILE = "interlock.toml"
# Stands in for the agents of a project that has no graphs.
NO_AGENT = ""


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
        _parse(_text_of(digest))
    return _parsed[digest]


def of_run(run: Run) -> Parsed:
    """What is in force for a locked run."""
    return parsed(run.policy_digest or "")


def copy_to(run: Run) -> None:
    """Gives a locked run the budgets in force. It gains masks, and never loses one."""
    policy = of_run(run).policy
    wanted = dataclasses.asdict(policy.budgets_of(run.agent)), run.masks | policy.masks
    if (run.budgets, run.masks) != wanted:
        run.budgets, run.masks = wanted
        run.save(update_fields=["budgets", "masks"])


def is_irreversible(run: Run, tool: str) -> bool:
    return of_run(run).policy.for_tool(tool).get("effect") == EffectKind.IRREVERSIBLE


def tightened(run: Run, call: Begin) -> Begin:
    """An executor that was busy makes one more call before it hears of a new version."""
    if is_irreversible(run, call.tool):
        return dataclasses.replace(call, kind=EffectKind.IRREVERSIBLE)
    return call


def of_agent(name: str) -> Parsed:
    return parsed(Agent.objects.filter(name=name).values_list("policy", flat=True).first() or "")


def in_force(agents: Sequence[str], project_id: int | None = None) -> dict[str, Parsed]:
    """For these agents, and for the project's services."""
    wanted = Q(name__in=agents) | Q(project_id=project_id) if project_id else Q(name__in=agents)
    digests = Agent.objects.filter(wanted).order_by("name").values_list("name", "policy")
    found = {name: parsed(digest) for name, digest in digests}
    if project_id and not agents:
        found[NO_AGENT] = parsed(Project.objects.get(pk=project_id).policy)
    return found


@transaction.atomic
def offer(saved: Saved, folder: Folder, worker: str, is_saved: Callable[[], bool]) -> None:
    """Applies a worker's copy, except where it is an old version that has been replaced."""
    rows = _locked(folder.graphs)
    # While this waited for the lock, another worker may have applied a later save of the same file.
    if not is_saved():
        return
    digest = digest_of(saved.text)
    project = projects.register(folder, saved.replaces or digest)
    news = [row for row in rows if _is_news(saved, row.policy, Q(agents__contains=[row.name]))]
    if rows:
        is_current = all(row in news or row.policy == digest for row in rows)
    else:
        saved = dataclasses.replace(saved, has_company=project.is_served)
        is_current = _is_news(saved, project.policy, Q(project_id=project.pk))
    _apply(saved.text, news, worker, project if is_current else None)
    if rows and not (is_current or project.policy):
        # The project's first worker has an old copy. Its services get what its graphs have kept.
        kept = next(row.policy for row in rows if row not in news and row.policy != digest)
        _apply(_text_of(kept), [], worker, project)


@transaction.atomic
def apply(text: str, agents: Sequence[str], source: str) -> PolicyVersion | None:
    """None if this text is in force already. `source` says where it came from."""
    return _apply(text, _locked(agents), source)


@transaction.atomic
def apply_to_project(text: str, folder: Folder, source: str) -> PolicyVersion | None:
    """As `apply`, for its graphs and its services."""
    rows = _locked(folder.graphs)
    return _apply(text, rows, source, projects.register(folder, digest_of(text)))


def project_for(service: str) -> Project | None:
    """For a new service. A project whose file names it comes first."""

    def fit(project: Project) -> tuple[bool, bool, bool]:
        return parsed(project.policy).policy.names(service), project.is_served, bool(project.policy)

    return max(projects.known(), key=fit, default=None)


def govern(service: str, project: Project | None, source: str) -> None:
    """Gives it to the project, and with that the project's version."""
    rows = _locked([service])
    Agent.objects.filter(name=service).update(project=project)
    # Workers of an earlier release have stored versions, and no project.
    latest = PolicyVersion.objects.order_by("number").values_list("digest", flat=True)
    _apply(_text_of(project.policy if project else latest.last() or ""), rows, source)


def _text_of(digest: str) -> str:
    return digest and PolicyVersion.objects.filter(digest=digest).earliest("number").text


def _locked(agents: Sequence[str]) -> list[Agent]:
    projects.lock()
    rows = Agent.objects.select_for_update().filter(name__in=agents)
    return list(rows.only("name", "policy", "rulebook").order_by(Collate("name", "C")))


def _is_news(saved: Saved, current: str, whose: Q) -> bool:
    history = PolicyVersion.objects.filter(whose)
    return (
        current == saved.replaces
        or not history.filter(digest=digest_of(saved.text)).exists()
        # A fresh checkout of an old commit looks newly saved too, so that counts only when alone.
        or not (saved.has_company or history.filter(created_at__gte=saved.at).exists())
    )


def _apply(
    text: str, agents: list[Agent], source: str, project: Project | None = None
) -> PolicyVersion | None:
    new = _parse(text)
    is_needed = False
    if project:
        projects.adopt(project, has_policy=bool(new.digest))
        agents = agents + _locked(projects.services_of(project.pk))
        # Also with no agent at all, since a service that is added later needs the text.
        is_needed = not project.graphs and project.policy != new.digest
        Project.objects.filter(pk=project.pk).update(policy=new.digest)
        # A feed of the audit trail needs a subscription, also before there is any agent.
        if not project.graphs:
            outbox.publish([NO_AGENT], new.policy.destinations)
        elif not Project.objects.filter(graphs=[]).exists():
            outbox.publish([NO_AGENT], [])
    names = [a.name for a in agents if (a.policy, a.rulebook) != (new.digest, new.rulebook)]
    _set([agent.name for agent in agents], new)
    if not (names or is_needed):
        return None
    if new.rulebook:
        stored = {"rules": values.plain(new.policy.rules)}
        Rulebook.objects.get_or_create(digest=new.rulebook, defaults=stored)
    version = PolicyVersion.objects.create(
        text=text,
        digest=new.digest,
        rulebook=new.rulebook,
        agents=names,
        source=source,
        project_id=project.pk if project else None,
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
