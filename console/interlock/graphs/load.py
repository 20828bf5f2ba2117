"""Imports the graphs that a `langgraph.json` names."""

import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from interlock.graphs import tools
from interlock.project import GraphSpec, Project
from interlock.protocol.errors import SetupError
from interlock.protocol.wire import AgentInfo

Graph: TypeAlias = Pregel[Any, Any, Any, Any]


@dataclass(frozen=True)
class Loaded:
    graphs: dict[str, Graph]
    infos: list[AgentInfo]


def load(project: Project) -> Loaded:
    """An agent that cannot be imported is listed with its error, and the others still load."""
    root = project.path.parent
    os.chdir(root)
    os.environ.update(project.env)
    sys.path[:0] = map(str, project.import_paths)
    graphs: dict[str, Graph] = {}
    errors: dict[str, str] = {}
    for spec in project.graphs:
        try:
            graphs[spec.name] = _graph(root, spec.target)
        except (Exception, SystemExit) as error:
            errors[spec.name] = _explain(error)
    tools.remember_all()
    infos = [
        _info(spec, graphs[spec.name], _revision(root, spec.target))
        if spec.name in graphs
        else AgentInfo(name=spec.name, description=spec.description, error=errors[spec.name])
        for spec in project.graphs
    ]
    return Loaded(graphs, infos)


def _graph(root: Path, target: str) -> Graph:
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise SetupError(f'Write {target!r} as "./file.py:variable" or "package.module:variable".')
    found = getattr(_module(root, place), name)
    if isinstance(found, StateGraph):
        found = found.compile()
    if not isinstance(found, Pregel):
        raise SetupError(f"{target} is a {type(found).__name__}. Name a LangGraph graph.")
    return found


def _module(root: Path, place: str) -> ModuleType:
    if not place.endswith(".py"):
        return importlib.import_module(place)
    file = (root / place).resolve()
    if not file.is_file():
        raise SetupError(f"There is no file {file}. Paths are relative to langgraph.json.")
    name = _importable_name(file) or f"_agent_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    if name in sys.modules or not name.startswith("_agent_"):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise SetupError(f"Python cannot import {file}.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _importable_name(file: Path) -> str | None:
    """The name that other modules import this file by, so that it is loaded only once."""
    folders = {Path(entry).resolve() for entry in sys.path if entry}
    for folder in file.parents:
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


def _explain(error: BaseException) -> str:
    if isinstance(error, SetupError):
        return str(error)
    text = "".join(traceback.format_exception_only(error)).strip()
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename != __file__ and "importlib" not in frame.filename
    ]
    own = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    if own:
        text += f" ({own[-1].filename}, line {own[-1].lineno})"
    if isinstance(error, ModuleNotFoundError):
        text += ". Install it in the environment that runs Interlock."
    return text


def _revision(root: Path, target: str) -> str:
    """A digest of the project's imported source, and of the graph's own module."""
    files = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    paths = {Path(file) for file in files if isinstance(file, str) and "site-packages" not in file}
    own = {path for path in paths if path.is_relative_to(root)}
    own.add(Path(_module(root, target.rpartition(":")[0]).__file__ or ""))
    digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in own if path.is_file())
    return hashlib.sha256(b"".join([target.encode(), *digests])).hexdigest()[:12]


def _info(spec: GraphSpec, graph: Graph, revision: str) -> AgentInfo:
    metadata = (graph.config or {}).get("metadata") or {}
    examples = metadata.get("interlock_examples")
    return AgentInfo(
        name=spec.name,
        description=spec.description,
        revision=revision,
        tools=[
            {"name": name, "description": tool.description, "schema": tools.schema_of(tool)}
            for name, tool in tools.of_graph(graph).items()
        ],
        takes_messages="messages" in graph.channels,
        examples=[str(example) for example in examples] if isinstance(examples, list) else [],
        notice=str(metadata.get("interlock_notice") or ""),
    )
