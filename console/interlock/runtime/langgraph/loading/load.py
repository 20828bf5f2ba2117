"""Imports the graphs that a `langgraph.json` names."""

import dataclasses
import hashlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from interlock.conf.project import Project, store_index
from interlock.policy import idle, rules
from interlock.protocol.agent_info import AgentInfo
from interlock.protocol.errors import SetupError
from interlock.runtime.langgraph.loading import factories, imported, importing, tools
from interlock.runtime.langgraph.loading.declared import Declarations
from interlock.runtime.langgraph.loading.describe import Description, describe
from interlock.runtime.langgraph.persistence.embedder import Embedder
from interlock.sdk import decorator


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


def load(project: Project) -> Loaded:
    """An agent that cannot be imported is listed with its error, and the others still load."""
    root, policy = project.path.parent, project.policy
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
    declarations = _declarations(project)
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
        bare = AgentInfo(
            name=spec.name,
            description=spec.description,
            masks=policy.masks,
            rules=policy.rules,
            rulebook=rules.digest(policy.rules),
            budgets=policy.budgets_of(spec.name),
        )
        if spec.name in errors:
            described.append(Description(dataclasses.replace(bare, error=errors[spec.name])))
        else:
            bare = dataclasses.replace(bare, revision=_revision(project, spec.target, files))
            described.append(describe(project, bare, sources[spec.name], declarations))
    warnings = [
        *project.warnings,
        *unloaded,
        *(each.warning for each in described if each.warning),
        *_left_open(),
        *idle.warnings(policy, [spec.name for spec in project.graphs], _arguments(described)),
    ]
    infos = [each.info for each in described]
    return Loaded(sources, infos, declarations, warnings, project, files | tried, embedder)


def _declarations(project: Project) -> Declarations:
    handlers: dict[str, Any] = {}
    for pattern, settings in project.policy.tools.items():
        for key in settings.keys() & {"reconcile", "compensate"}:
            try:
                handlers[settings[key]] = importing.find(project.path.parent, settings[key])
                decorator.check_handler(key, handlers[settings[key]])
            except (Exception, SystemExit) as error:
                place = f"{project.path.with_name('interlock.toml')}: tools.{pattern}.{key}"
                raise SetupError(f"{place}: {importing.explain(error, project)}") from None
    return Declarations(project.policy, handlers)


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
