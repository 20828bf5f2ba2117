"""Which project's `interlock.toml` governs each service.

A hosted agent belongs to the project that has its graph. A service has no graph, so it is given to
one project when it is added, and the saves of the others leave it alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, QuerySet

from interlock.database import prepared
from interlock.models import Agent, Project, Worker

# An arbitrary key for Postgres's advisory locks.
_LOCK = 0x1E7E7117


@dataclass(frozen=True)
class Folder:
    """What a worker or a command can tell about its project."""

    policy_path: str
    graphs: Sequence[str]


def lock() -> None:
    """Comes before any agent's row. A service that is being added then misses no save."""
    prepared.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])


def known() -> QuerySet[Project]:
    """Each with `is_served`. Those that a worker serves come first, and then the newest."""
    serving = Worker.objects.ready().filter(project_id=OuterRef("pk"))
    return Project.objects.annotate(is_served=Exists(serving)).order_by("-is_served", "-pk")


def find(folder: Folder, digest: str) -> Project | None:
    """A project is known by its graphs. Without graphs, by the place or the text of its file."""
    projects = list(known())
    for project in projects:
        if set(project.graphs) & set(folder.graphs):
            return project
    for project in projects:
        is_same_place = project.policy_path == folder.policy_path
        is_same_text = bool(digest) and project.policy == digest
        if not project.graphs and not folder.graphs:
            if is_same_place or is_same_text:
                return project
        # Its graphs have been added, removed or renamed. The place alone would not show that,
        # since the containers of different projects have the same paths.
        elif is_same_place and is_same_text and not (project.graphs and folder.graphs):
            return project
    return None


def register(folder: Folder, digest: str) -> Project:
    """Call it under `lock`."""
    project = find(folder, digest) or Project(graphs=[])
    project.policy_path = folder.policy_path
    # Workers may each load a part of a project's graphs.
    project.graphs = sorted({*project.graphs, *folder.graphs}) if folder.graphs else []
    project.save()
    return project


def services_of(project_id: int) -> list[str]:
    found = Agent.objects.filter(is_service=True, project_id=project_id)
    return list(found.order_by("name").values_list("name", flat=True))
