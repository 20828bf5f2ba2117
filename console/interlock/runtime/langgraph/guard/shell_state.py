"""Reads a live shell's folder, variables and settings, and puts them back in a new shell."""

import copy
import os
import re
import shlex
import sys
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from interlock.protocol import values

if TYPE_CHECKING:
    from langchain.agents.middleware.shell_tool import CommandExecutionResult, ShellSession

# The text of each part, by a name such as "folder" or "variable PATH". None means removed.
State: TypeAlias = dict[str, str | None]

# The shell changes these by itself.
_VOLATILE = re.compile(
    r"(_|__interlock\w*|BASH(_\w+|OPTS|PID)|DIRSTACK|EPOCH\w+|FUNCNAME|HISTCMD|LINENO|PIPESTATUS"
    r"|pipestatus|PWD|S?RANDOM|SECONDS|SHELLOPTS|TTYIDLE)(=|$)"
)
# It runs in a subshell, and so changes nothing. The length shows whether a background job has
# written into the middle of it.
_READ = r"""(
__interlock_flags=$-
__interlock_text=$(
  echo "@ folder"; pwd -L
  echo "@ real folder"; pwd -P
  echo "@ process"; echo $$
  echo "@ limits"; ulimit -a
  echo "@ umask"; echo "umask $(umask)"
  if [ -n "${BASH_VERSION-}" ]; then
    compgen -v | while IFS= read -r __interlock_name; do
      echo "@ variable $__interlock_name"; declare -p "$__interlock_name"
    done
    echo "@ folder stack"; dirs -l +1
    echo "@ traps"; trap -p
    echo "@ shell options"; shopt -p
    echo "@ functions"; declare -f
    echo "@ aliases"; alias -p
    echo "@ options"; set +o
    case $__interlock_flags in *e*) echo "set -e";; esac
  else
    echo "@ variables"; set; export -p; alias
  fi
  echo "@ end"
)
LC_ALL=C
printf '\n@ length %s\n%s\n' "${#__interlock_text}" "$__interlock_text"
) 2>/dev/null </dev/null"""
# Their text is a script that sets them. `set -a` and `set -e` must come after all others.
_SCRIPTS = ("umask", "shell options", "functions", "aliases", "options")
_TRIES = 3


class Gone(Exception):
    """The shell has exited, or has stopped answering."""


def read(session: "ShellSession") -> State | None:
    """None if other output kept getting in the way."""
    for _ in range(_TRIES):
        mark = uuid.uuid4().hex
        output = _execute(session, _READ.replace("@", mark)).output
        found = re.search(rf"{mark} length (\d+)\n(.*{mark} end)", output, re.DOTALL)
        if found and len(found[2].encode()) == int(found[1]):
            return _parts(found[2], mark)
    return None


def _parts(text: str, mark: str) -> State:
    state: State = {}
    for part in text.split(f"{mark} ")[1:]:
        name, _, body = part.partition("\n")
        if name == "variables":
            body = "\n".join(line for line in body.split("\n") if not _VOLATILE.match(line))
        if not _VOLATILE.match(name.removeprefix("variable ")):
            state[name] = body.removesuffix("\n")
    return state


def changes(start: State, now: State) -> State:
    return {name: now.get(name) for name in start | now if start.get(name) != now.get(name)}


def restore(session: "ShellSession", start: State, wanted: State) -> None:
    """Does what can be done, in a shell that is as `start` says. Only `read` can tell if that was
    everything."""
    wanted = {name: text for name, text in wanted.items() if start.get(name) != text}
    steps = []
    if folder := wanted.get("folder"):
        steps.append(f"cd -- {shlex.quote(folder)}")
    for name, text in wanted.items():
        if name.startswith("variable "):
            steps += [f"unset -v {shlex.quote(name.removeprefix('variable '))}", text or ":"]
    steps += [wanted[name] or ":" for name in _SCRIPTS if name in wanted]
    if steps:
        _execute(session, "\n".join(f"eval {shlex.quote(step)}" for step in steps))


def files_in(folder: Path) -> str:
    """A digest that changes when anything in the folder does."""
    found = []
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in [*folders, *files]):
            try:
                found.append([str(path), path.lstat().st_mtime_ns])
            except OSError:
                found.append([str(path), 0])
    return values.digest(sorted(found))


def _execute(session: "ShellSession", script: str) -> "CommandExecutionResult":
    """Without the limits on output, which are meant for what a model reads."""
    policy = session._policy
    session._policy = copy.copy(policy)
    session._policy.max_output_lines, session._policy.max_output_bytes = sys.maxsize, None
    try:
        result = session.execute(script, timeout=policy.startup_timeout)
    except RuntimeError as error:
        raise Gone from error
    finally:
        session._policy = policy
    if result.exit_code != 0:
        raise Gone
    return result
