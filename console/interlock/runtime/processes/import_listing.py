"""Under `up --reload`, lists the project's files as they are imported, for `local/reload.py`."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from typing import Any

from interlock.conf.project import Project
from interlock.runtime.langgraph.loading import imported, importing


def keep(listing: str, project: Project) -> None:
    """From now on, in this process and its forks, which is where factories and tools run.

    A file is listed before it is read, so it is watched even if its import fails or never ends.
    """
    sys.meta_path.insert(0, _Finder(listing, project))
    add(graph.target for graph in project.graphs)


def add(targets: Iterable[str]) -> None:
    """A file that is named by its path passes no finder, and may not be written yet."""
    if finder := next((each for each in sys.meta_path if isinstance(each, _Finder)), None):
        for target in targets:
            files = importing.files_named(finder.project.path.parent, target)
            imported.list_in(finder.listing, files)


@dataclass(eq=False)
class _Finder:
    listing: str
    project: Project

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Finds what the finders after it would."""
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            if own := imported.of_the_project(self.project, [spec.origin]):
                imported.list_in(self.listing, own)
            return spec
        return None
