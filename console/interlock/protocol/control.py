"""What a worker says to its warm parent and its wardens, and what they answer."""

from dataclasses import dataclass
from pathlib import Path

from interlock.protocol.agent_info import AgentInfo


@dataclass(frozen=True, kw_only=True)
class Setup:
    config_path: Path
    database_url: str
    grace_seconds: float


@dataclass(frozen=True)
class Catalogue:
    agents: list[AgentInfo]
    versions: dict[str, str]
    warnings: list[str]


@dataclass(frozen=True)
class Hold:
    """Stop this attempt's executor at `deadline` (on the monotonic clock), unless held again."""

    attempt_id: str
    deadline: float


@dataclass(frozen=True)
class Drain:
    """Have the executor end its attempt after the step that it is in."""


@dataclass(frozen=True)
class Release:
    """The attempt is over. The answer is `Clean`, or `Stopped` if it left a process behind."""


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
