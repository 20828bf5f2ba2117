"""What a worker says to its warm parent and its wardens, and what they answer.

The two sides may run different versions of Python. So these messages, and those of `wire.py` with
their answers, hold only Interlock's own classes and built-in values: a `Path`, for one, is pickled
differently in 3.13.
"""

import signal
from dataclasses import dataclass, field

from interlock.protocol.agent_info import AgentInfo

# What `up --reload` sends to the worker that a new one replaces. It drains without a deadline.
RETIRE = signal.SIGUSR2


@dataclass(frozen=True, kw_only=True)
class Setup:
    config_path: str
    # Followed by the name of one of Interlock's modules, it runs that in the agents' environment.
    command: tuple[str, ...]
    database_url: str = ""
    grace_seconds: float = 0
    # What an executor and its processes may hold, and print in one attempt. Zero is no limit.
    memory_mb: int = 0
    output_mb: int = 0
    # Under `up --reload`, the file in which to list what the agents import.
    imports_listing: str = ""


@dataclass(frozen=True)
class Catalogue:
    agents: list[AgentInfo]
    versions: dict[str, str]
    warnings: list[str]
    # The argument names of each tool.
    arguments: dict[str, set[str]] = field(default_factory=dict)
    # Why a function that the project's `interlock.toml` names cannot be used.
    handler_problem: str = ""


@dataclass(frozen=True)
class CheckHandlers:
    """Has an executor import a policy's functions. It answers with the first problem, or ""."""

    handlers: dict[str, str]


@dataclass(frozen=True)
class Hold:
    """Stop this attempt's executor at `deadline` (on the monotonic clock), unless held again."""

    run_id: str
    attempt_id: str
    deadline: float


@dataclass(frozen=True)
class Drain:
    """Have the executor end its attempt after the step that it is in."""


@dataclass(frozen=True)
class Release:
    """The attempt is over. The answer is `Clean`, or `Stopped` if the executor is not fit
    for another: it has left a process behind, or has grown."""


@dataclass(frozen=True)
class Stop:
    reason: str


@dataclass(frozen=True)
class Started:
    executor_pid: int


@dataclass(frozen=True)
class Clean:
    pass


@dataclass(frozen=True)
class Killing:
    """Something has outlived TERM and the grace."""


@dataclass(frozen=True)
class Stopped:
    """A warden's last word. It is `confirmed` when no descendant is left."""

    reason: str
    crash: bool = False
    confirmed: bool = True
    # The run has passed a limit, and would only do so again.
    is_final: bool = False
