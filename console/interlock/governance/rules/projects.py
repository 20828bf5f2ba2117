"""Which project's `interlock.toml` governs each service.

A hosted agent belongs to the project that has its graph. A service has no graph, so it is given to
one project when it is added, and the saves of the others leave it alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Q

from interlock.database import prepared
from interlock.models import Agent, Person, Project, Worker

# An arbitrary key for Postgres's advisory locks.
_LOCK = 0x1E7E7117


@dataclass(frozen=True)
class Folder:
    """What a worker or a command can tell about its project."""

    policy_path: str
    graphs: Sequence[str]
    # Under `interlock up`, the same path is sure to be the same project.
    is_local: bool = False


def lock() -> None:
    """Comes before any agent's row. A service that is being added then misses no save."""
    prepared.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])


def known() -> list[Project]:
    """Each with `is_served`. Those that a worker serves come first, and then the newest."""
    served = set(Worker.objects.ready().values_list("project_id", flat=True))
    projects = list(Project.objects.all())
    for project in projects:
        project.is_served = project.pk in served
    return sorted(projects, key=lambda each: (each.is_served, each.pk), reverse=True)


def find(folder: Folder, digest: str = "") -> Project | None:
    """A project is known by its graphs. Without graphs, by the place or the text of its file."""
    projects = known()
    here = [each for each in projects if each.policy_path == folder.policy_path]
    alike = [each for each in projects if digest and each.policy == digest]
    found = [each for each in projects if set(each.graphs) & set(folder.graphs)]
    if not folder.graphs:
        found += [each for each in here + alike if not each.graphs]
    # Its first graph has been added, or its last one removed. The path alone would not show that,
    # since the containers of different projects have the same paths.
    found += [each for each in here if each in alike and not (each.graphs and folder.graphs)]
    if folder.is_local:
        found += here
    return found[0] if found else None


def register(folder: Folder, digest: str) -> Project:
    """Call it under `lock`."""
    project = find(folder, digest) or Project(graphs=[])
    project.policy_path = folder.policy_path
    # Workers may each load a part of a project's graphs.
    project.graphs = sorted({*project.graphs, *folder.graphs}) if folder.graphs else []
    project.save()
    return project


def adopt(project: Project, *, has_policy: bool) -> None:
    """A service that no file governs goes to the first project that has one."""
    free = Q(project=None, policy="")
    if has_policy:
        free = Q(project=None) | Q(policy="")
    Agent.objects.filter(free, is_service=True).update(project=project)


def other_services(project_id: int | None) -> list[tuple[str, Project]]:
    """The active services of all other projects."""
    active = Person.objects.filter(is_service=True, is_active=True).values("username")
    found = Agent.objects.filter(name__in=active, project__isnull=False)
    owners = found.order_by("name").values_list("name", "project")
    others = [(name, pk) for name, pk in owners if pk != project_id]
    projects = {each.pk: each for each in known()} if others else {}
    return [(name, projects[pk]) for name, pk in others]


def services_of(project_id: int) -> list[str]:
    found = Agent.objects.filter(is_service=True, project_id=project_id)
    return list(found.order_by("name").values_list("name", flat=True))
