"""The Python environment in which a project's agents run. It need not be the console's own."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from interlock.conf.environment import enter, interpreters, overlay, supported


@dataclass(frozen=True)
class Environment:
    python: str
    # Followed by the name of one of Interlock's modules, it runs that module there.
    command: tuple[str, ...]
    variables: dict[str, str] = field(default_factory=dict)


def prepare(config_path: Path, python: str | None) -> Environment:
    """Refuses versions that are not supported. It fetches what is missing, the first time."""
    own = interpreters.of_project(config_path, python)
    found = interpreters.describe(own or sys.executable)
    supported.require(found)
    variables = _as_if_activated(found) if own else {}
    if found.prefix == sys.prefix:
        return Environment(found.path, (sys.executable, "-uPm"), variables)
    command = (found.path, "-uP", enter.__file__, str(overlay.folder_for(found)))
    return Environment(found.path, command, variables)


def _as_if_activated(found: interpreters.Interpreter) -> dict[str, str]:
    """So that a tool or an MCP server that runs `python` gets this one."""
    variables = {"PATH": os.pathsep.join([os.path.dirname(found.path), *os.get_exec_path()])}
    if found.is_virtual:
        variables["VIRTUAL_ENV"] = found.prefix
    return variables
