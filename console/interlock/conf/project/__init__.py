"""Reads a `langgraph.json` and its `interlock.toml`, without importing the code that they name."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from interlock.conf import variables
from interlock.conf.project import dependencies, fields, files, store_index
from interlock.policy import reading
from interlock.policy.model import Policy
from interlock.protocol import values
from interlock.protocol.embedding import Index
from interlock.protocol.errors import Invalid, SetupError
from interlock.protocol.values import Json

_GRAPHS, _POLICY = "langgraph.json", "interlock.toml"
_NAME = re.compile(r"[^\x00-\x1f]{1,100}")


@dataclass(frozen=True)
class GraphSpec:
    name: str
    target: str
    description: str = ""


@dataclass(frozen=True)
class Project:
    path: Path
    graphs: tuple[GraphSpec, ...]
    dependencies: dependencies.Dependencies
    env: dict[str, str]
    env_file: Path | None
    index: Index | None
    warnings: tuple[str, ...]


def find(given: str | None) -> Path:
    """The project's `langgraph.json`, or its `interlock.toml` if it has no such file."""
    path = Path(given or ".").expanduser()
    # Not resolved, since a mounted file is often a link into another folder.
    folder = (path.parent if path.name == _POLICY else path).resolve()
    if path.name == _POLICY and not path.is_file():
        raise SetupError(f"There is no file {folder / _POLICY}.")
    if not folder.is_dir():
        return folder
    graphs, policy = folder / _GRAPHS, folder / _POLICY
    if os.path.lexists(graphs):
        return graphs if given else graphs.resolve()
    if policy.exists():
        return policy
    return graphs if given else variables.shipped("agents") / _GRAPHS


def read(path: Path) -> Project:
    document = document_of(path)
    found = dependencies.read(path, document)
    index, about_index = store_index.read(document)
    warnings = [*fields.warnings(document), *about_index, *found.warnings]
    env = document.get("env") or {}
    env_file = files.beside(path, env) if isinstance(env, str) else None
    if env_file:
        text = files.text(env_file)
        env = files.variables(text or "", env_file)
        if text is None:
            warnings.append(f'"env" names {env_file}, which does not exist.')
    return Project(
        path=path,
        graphs=tuple(_graph(path, name, entry) for name, entry in document["graphs"].items()),
        dependencies=found,
        env=_checked_env(env_file or path, env),
        env_file=env_file,
        index=index,
        warnings=tuple(f"{path.name}: {warning}" for warning in warnings),
    )


def policy_path(config_path: Path) -> Path:
    return config_path.with_name(_POLICY)


def graphs_path(config_path: Path) -> Path:
    """Where the graphs are named, or would be."""
    return config_path.with_name(_GRAPHS) if config_path.name == _POLICY else config_path


def policy_of(config_path: Path) -> Policy:
    return parse_policy(config_path, files.text(policy_path(config_path)) or "")


def parse_policy(config_path: Path, text: str) -> Policy:
    """`text` is that of the project's own `interlock.toml`."""
    policy = reading.parse(text, str(policy_path(config_path)))
    check_auth(config_path, policy)
    return policy


def check_auth(config_path: Path, policy: Policy) -> None:
    if not policy.ignore_auth and document_of(config_path).get("auth"):
        raise SetupError(
            f'{config_path} has an "auth" section, which Interlock would not enforce: it has its '
            "own sign-in and roles. To go on without those checks, write ignore_auth = true at "
            f"the top of {policy_path(config_path)}."
        )


def read_policy(path: Path) -> Policy:
    return reading.parse(files.required_text(path), str(path))


def document_of(path: Path) -> dict[str, Json]:
    if path.name == _POLICY:
        return {"graphs": {}}
    text = files.text(path)
    if text is None:
        raise SetupError(
            f"There is no file {path}. Point --config at a langgraph.json, or an {_POLICY}."
        )
    if path.suffix == ".toml":
        raise SetupError(f"Rename {path}: a project's policy must be called {_POLICY}.")
    try:
        document = values.parse(text)
    except Invalid as error:
        raise SetupError(f"{path}: {error}") from None
    graphs = document.get("graphs") if isinstance(document, dict) else None
    if not isinstance(graphs, dict):
        raise SetupError(f'{path} names no agents. Add "graphs": {{"name": "./agent.py:graph"}}.')
    return dict(document)


def _graph(path: Path, name: str, entry: Json) -> GraphSpec:
    if not _NAME.fullmatch(name):
        raise SetupError(f"{path}: the name {name!r} must be 1 to 100 printable characters.")
    match entry:
        case str():
            return GraphSpec(name, entry)
        case {"path": str(target)}:
            return GraphSpec(name, target, str(entry.get("description") or ""))
    raise SetupError(f'{path}: write the graph {name!r} as "./file.py:variable".')


def _checked_env(source: Path, env: Json) -> dict[str, str]:
    if not isinstance(env, dict):
        raise SetupError(f'{source}: "env" must be a file name or a table of variables.')
    texts = {
        name: value if isinstance(value, str) else values.canonical(value)
        for name, value in env.items()
        if value is not None
    }
    for name, text in texts.items():
        if not name or "=" in name or "\0" in name + text:
            raise SetupError(f"{source}: {name!r} cannot be set as an environment variable.")
        try:
            os.fsencode(name + text)
        except UnicodeEncodeError:
            raise SetupError(
                f"{source}: {name!r} has characters that this locale lacks. Set PYTHONUTF8=1."
            ) from None
    return texts
