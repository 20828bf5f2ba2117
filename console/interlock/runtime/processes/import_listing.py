"""Under `up --reload`, lists the project's files as they are imported, for `local/reload.py`."""

from importlib.machinery import SourceFileLoader
from types import CodeType

from interlock.conf.project import Project
from interlock.runtime.langgraph.loading import imported, importing


def keep(listing: str, project: Project) -> None:
    """From now on, in this process and its forks, which is where factories and tools run.

    A file is listed before it is read, so it is watched even if its import fails or never ends.
    """
    get_code = SourceFileLoader.get_code

    def list_and_get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if own := imported.of_the_project(project, [loader.path]):
            imported.list_in(listing, own)
        return get_code(loader, name)

    SourceFileLoader.get_code = list_and_get_code  # type: ignore[method-assign,assignment]
    # One that is not written yet stops the worker, and is never imported.
    for settings in project.policy.tools.values():
        for key in settings.keys() & {"reconcile", "compensate"}:
            imported.list_in(listing, importing.files_named(project.path.parent, settings[key]))
