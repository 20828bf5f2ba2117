"""Which of a project's files its agents have imported."""

import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from interlock.conf.project import Project


def so_far(project: Project) -> set[Path]:
    files = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    return of_the_project(project, files)


def behind(error: BaseException, project: Project) -> set[Path]:
    """The files that may be edited, or added, to mend an import that failed."""
    files: list[object] = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        files.append(error.filename)
    if isinstance(error, ImportError) and error.name:
        module = error.name.replace(".", "/")
        for folder in project.dependencies.import_paths:
            files += [f"{folder}/{module}.py", f"{folder}/{module}/__init__.py"]
    return of_the_project(project, files)


def list_in(listing: str, files: Iterable[Path]) -> None:
    """Adds them to the list that `up --reload` watches. Many processes append to it."""
    with open(listing, "ab", buffering=0) as file:
        file.write(b"".join(bytes(path) + b"\0" for path in files))


def of_the_project(project: Project, files: Iterable[object]) -> set[Path]:
    paths = {Path(file) for file in files if isinstance(file, str) and "site-packages" not in file}
    return {path for path in paths if any(map(path.is_relative_to, project.dependencies.folders))}
