"""What an agent that runs elsewhere asks and reports, and what it is told."""

from dataclasses import dataclass
from enum import StrEnum
from uuid import UUID

from interlock.protocol import masks, schemas, values
from interlock.protocol.errors import Invalid
from interlock.protocol.states import EffectKind, EffectStatus
from interlock.protocol.values import Json

# The time to report in, for a tool that has no `timeout`.
DEFAULT_TIMEOUT_SECONDS = 15 * 60
# For a service with too many pending calls. People free the room, so asking at once is no use.
PENDING_RETRY_SECONDS = 10
# The format of a reported result in the journal.
JSON_FORMAT = "json"
_LONGEST_NAME = 200


@dataclass(frozen=True, kw_only=True)
class ServiceLimits:
    # How many of its calls may wait for a reviewer.
    max_pending: int = 100
    # How many seconds an approval waits for its caller.
    collect_within: float = 3600


@dataclass(frozen=True, kw_only=True)
class Asked:
    tool: str
    args: dict[str, Json]
    # The caller's own texts. The gateway has no call id, and finds a call by its arguments.
    thread: str
    call_id: str | None = None
    # For the card. Through the call API, these are the caller's own claims.
    schema: Json = None
    description: str = ""
    context: Json = None
    # At the gateway: the server's name, and a digest of the tool's definition there.
    server: str = ""
    definition: str = ""
    # The server says so, and its entry in the policy believes it.
    is_read_only: bool = False

    @property
    def digest(self) -> str:
        return values.digest([self.server, self.tool, self.args])

    def check(self) -> None:
        names = {"tool": self.tool, "thread": self.thread, "call_id": self.call_id}
        problems = {
            field: f"Write one line of 1 to {_LONGEST_NAME} characters."
            for field, text in names.items()
            if text is not None and not _is_name(text)
        }
        if self.tool != self.tool.strip():
            # No rule about the tool would match, and no reviewer would see why.
            problems["tool"] = "Leave out the spaces around the name."
        if self.schema is not None and not schemas.is_schema(self.schema):
            problems["schema"] = "This is not a valid JSON Schema."
        if problems:
            raise Invalid.at(problems)
        masks.refuse_placeholders("args", self.args)


def _is_name(text: str) -> bool:
    return bool(text.strip()) and len(text) <= _LONGEST_NAME and values.is_one_line(text)


class Verdict(StrEnum):
    PENDING = "pending"
    PROCEED = "proceed"
    REFUSED = "refused"
    ANSWERED = "answered"
    IN_FLIGHT = "in_flight"
    UNKNOWN = "unknown"
    ALREADY_EXECUTED = "already_executed"


@dataclass(frozen=True, kw_only=True)
class Answer:
    id: UUID
    run_id: UUID
    verdict: Verdict
    # Words for the model.
    message: str = ""
    # With `pending`.
    review_id: UUID | None = None
    # With `proceed`. `tries` counts this one, and `timeout` is the seconds to report in.
    args: dict[str, Json] | None = None
    idempotency_key: str | None = None
    tries: int | None = None
    timeout: float | None = None
    kind: EffectKind | None = None
    # With `already_executed`.
    result: Json = None
    # With that, `in_flight` and `unknown`: it is about an identical call, and not this one.
    is_about_twin: bool = False


@dataclass(frozen=True, kw_only=True)
class Outcome:
    status: EffectStatus
    result: Json = None
    error: str = ""
    # The try that it is about. None means the latest.
    tries: int | None = None
    # For an unknown outcome: nothing of the call is left running, since its processes are gone.
    is_stopped: bool = False
