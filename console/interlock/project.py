"""Reads a `langgraph.json` and its `interlock.toml`, without importing the code that they name."""

import re
from dataclasses import dataclass
from pathlib import Path

from dotenv import dotenv_values

from interlock import config
from interlock.policy import reading
from interlock.policy.model import Policy
from interlock.protocol import values
from interlock.protocol.errors import Invalid, SetupError
from interlock.protocol.values import Json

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
    import_paths: tuple[Path, ...]
    env: dict[str, str]
    policy: Policy


def find(given: str | None) -> Path:
    if given:
        return Path(given).expanduser().resolve()
    here = Path("langgraph.json").resolve()
    return here if here.exists() else config.shipped("agents") / "langgraph.json"


def read(path: Path) -> Project:
    try:
        document = values.parse(path.read_bytes())
    except OSError as error:
        raise SetupError(
            f"Cannot read {path}: {error.strerror}. Point --config at a langgraph.json."
        ) from None
    except Invalid as error:
        raise SetupError(f"{path}: {error}") from None
    graphs = document.get("graphs") if isinstance(document, dict) else None
    if not isinstance(graphs, dict) or not graphs:
        raise SetupError(f'{path} names no agents. Add "graphs": {{"name": "./agent.py:graph"}}.')
    if document.get("auth"):
        raise SetupError(
            f'{path} has an "auth" section, which Interlock would not enforce: it has its own '
            "sign-in and roles. Point --config at a copy without that section."
        )
    dependencies = document.get("dependencies") or []
    if not isinstance(dependencies, list):
        raise SetupError(f'{path}: "dependencies" must be a list, such as ["."].')
    folders = [(path.parent / str(name)).resolve() for name in dependencies]
    return Project(
        path=path,
        graphs=tuple(_graph(path, name, entry) for name, entry in graphs.items()),
        import_paths=tuple(p for folder in folders for p in (folder, folder / "src") if p.is_dir()),
        env=_env(path, document.get("env")),
        policy=_policy(path.with_name("interlock.toml")),
    )


def _graph(path: Path, name: str, entry: Json) -> GraphSpec:
    if not _NAME.fullmatch(name):
        raise SetupError(f"{path}: the name {name!r} must be 1 to 100 printable characters.")
    match entry:
        case str():
            return GraphSpec(name, entry)
        case {"path": str(target)}:
            return GraphSpec(name, target, str(entry.get("description") or ""))
    raise SetupError(f'{path}: write the graph {name!r} as "./file.py:variable".')


def _env(path: Path, env: Json) -> dict[str, str]:
    if isinstance(env, str):
        try:
            env = dotenv_values(path.parent / env, encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise SetupError(f"Cannot read {path.parent / env} as UTF-8 text: {error}") from None
    if not isinstance(env, dict | None):
        raise SetupError(f'{path}: "env" must be a file name or a table of variables.')
    return {name: str(value) for name, value in (env or {}).items() if value is not None}


def _policy(path: Path) -> Policy:
    try:
        return reading.parse(path.read_text(encoding="utf-8-sig"), str(path))
    except FileNotFoundError:
        return Policy()
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"Cannot read {path} as UTF-8 text: {error}") from None
