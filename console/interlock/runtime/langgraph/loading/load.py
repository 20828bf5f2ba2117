"""Imports the graphs that a `langgraph.json` names."""

import dataclasses
import hashlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from interlock.conf.project import Project, store_index
from interlock.policy.model import Policy
from interlock.protocol.agent_info import AgentInfo
from interlock.runtime.langgraph.loading import factories, handlers, imported, importing, tools
from interlock.runtime.langgraph.loading.declared import Declarations
from interlock.runtime.langgraph.loading.describe import Description, describe
from interlock.runtime.langgraph.persistence.embedder import Embedder


@dataclass(frozen=True)
class Loaded:
    sources: dict[str, factories.Source]
    infos: list[AgentInfo]
    declarations: Declarations
    warnings: list[str]
    project: Project
    # The project's files that were imported, or whose import failed.
    files: set[Path]
    embedder: Embedder | None
    # The argument names of each tool.
    arguments: dict[str, set[str]]
    handler_problem: str


def load(project: Project, policy: Policy) -> Loaded:
    """An agent that cannot be imported is listed with its error, and the others still load.

    The policy's functions are imported here so that no executor has to. It is not yet in force.
    """
    root = project.path.parent
    os.chdir(root)
    os.environ.update(project.env)
    sys.path[:0] = map(str, project.dependencies.import_paths)
    sys.path += map(str, project.dependencies.package_parents)
    sources: dict[str, factories.Source] = {}
    errors: dict[str, str] = {}
    tried: set[Path] = set()
    for spec in project.graphs:
        tried |= importing.files_named(root, spec.target)
        try:
            sources[spec.name] = factories.source(spec.target, importing.find(root, spec.target))
        except (Exception, SystemExit) as error:
            errors[spec.name] = importing.explain(error, project)
            tried |= imported.behind(error, project)
    handler_problem = handlers.problem(project, policy.handlers)
    embedder, unloaded = None, []
    if project.index:
        tried |= importing.files_named(root, project.index.embed)
        try:
            embedder = Embedder(project.index, root)
        except (Exception, SystemExit) as error:
            why = importing.explain(error, project).rstrip(".")
            unloaded = [
                f'The "embed" of "store.index" did not load: {why}. Fix it and restart '
                f"the worker. {store_index.WITHOUT}"
            ]
            tried |= imported.behind(error, project)
    tools.remember_all()
    described, files = [], imported.so_far(project)
    for spec in project.graphs:
        bare = AgentInfo(name=spec.name, description=spec.description)
        if spec.name in errors:
            described.append(Description(dataclasses.replace(bare, error=errors[spec.name])))
        else:
            bare = dataclasses.replace(bare, revision=_revision(project, spec.target, files))
            described.append(describe(project, bare, sources[spec.name]))
    warnings = [
        *project.warnings,
        *unloaded,
        *(each.warning for each in described if each.warning),
        *_left_open(),
    ]
    return Loaded(
        sources=sources,
        infos=[each.info for each in described],
        declarations=Declarations(),
        warnings=warnings,
        project=project,
        files=files | tried,
        embedder=embedder,
        arguments=_arguments(described),
        handler_problem=handler_problem,
    )


def _left_open() -> list[str]:
    """Executors are forks of this process, so they would all talk over one socket."""
    peers = {each.raddr[:2] for each in psutil.Process().net_connections("tcp") if each.raddr}
    return [
        f"Importing the agents left a connection to {host}:{port} open. Runs would share it, and "
        "could get each other's replies. Open it inside a tool or a graph factory."
        for host, port in sorted(peers)
    ]


def _arguments(described: list[Description]) -> dict[str, set[str]]:
    arguments: dict[str, set[str]] = {name: set() for name in tools.names()}
    for each in described:
        for name, found in each.arguments.items():
            arguments.setdefault(name, set()).update(found)
    return arguments


def _revision(project: Project, target: str, files: set[Path]) -> str:
    """A digest of the project's imported source, and of the graph's own module."""
    module = importing.module(project.path.parent, target.rpartition(":")[0])
    own = files | {Path(module.__file__ or "")}
    digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in own if path.is_file())
    return hashlib.sha256(b"".join([target.encode(), *digests])).hexdigest()[:12]
