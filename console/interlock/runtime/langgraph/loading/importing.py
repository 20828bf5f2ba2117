"""Imports what a project names as "./file.py:name" or "package.module:name"."""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from interlock.conf.project import Project
from interlock.protocol.errors import SetupError
from interlock.runtime.langgraph.patches import blocking_middleware


def find(root: Path, target: str) -> object:
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise SetupError(f'Write {target!r} as "./file.py:variable" or "package.module:variable".')
    return getattr(module(root, place), name)


def files_named(root: Path, target: str) -> set[Path]:
    """The target's file, if it is given as one."""
    place = target.rpartition(":")[0]
    return {_file(root, place)} if place.endswith(".py") else set()


def _file(root: Path, place: str) -> Path:
    return (root / place.replace("\\", "/")).resolve()


def module(root: Path, place: str) -> ModuleType:
    blocking_middleware.install()
    if place.endswith((".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")):
        raise SetupError(f"{place} is JavaScript, and Interlock runs only Python graphs.")
    if not place.endswith(".py"):
        return importlib.import_module(place)
    file = _file(root, place)
    if not file.is_file():
        raise SetupError(f"There is no file {file}. Paths are relative to langgraph.json.")
    name = _importable_name(file) or f"_agent_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    if name in sys.modules or not name.startswith("_agent_"):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise SetupError(f"Python cannot import {file}.")
    made = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(made)
    except BaseException:
        del sys.modules[name]
        raise
    return made


def _importable_name(file: Path) -> str | None:
    """The name that other modules import this file by, so that it is loaded only once."""
    folders = {Path(entry).resolve() for entry in sys.path if entry}
    # A name that starts inside a package would break the file's relative imports.
    for folder in sorted(file.parents, key=lambda folder: (folder / "__init__.py").exists()):
        parts = file.relative_to(folder).with_suffix("").parts
        if folder in folders and all(part.isidentifier() for part in parts):
            name = ".".join(parts).removesuffix(".__init__")
            try:
                spec = importlib.util.find_spec(name)
            except ModuleNotFoundError:
                continue
            if spec and spec.origin and Path(spec.origin).resolve() == file:
                return name
    return None


def explain(error: BaseException, project: Project) -> str:
    if isinstance(error, SetupError):
        return str(error)
    if isinstance(error, SyntaxError) and error.filename:
        return f"{type(error).__name__}: {error.msg} ({error.filename}, line {error.lineno})"
    text = "".join(traceback.format_exception_only(error)).strip()
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(Path(__file__).parents[1])
        and "importlib" not in frame.filename
    ]
    own = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    if own:
        text += f" ({own[-1].filename}, line {own[-1].lineno})"
    if isinstance(error, ModuleNotFoundError) and error.name:
        text += f". {project.dependencies.how_to_install(error.name)}"
    return text
