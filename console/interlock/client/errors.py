"""Why a guarded tool did not run. Each message can be shown to a person or to a model."""

from interlock.client.answers import Answer


class ClientError(Exception):
    """`answer` is the console's last word on the call, if it has said any."""

    def __init__(self, message: str, answer: Answer | None = None) -> None:
        super().__init__(message)
        self.answer = answer


class Refused(ClientError):
    """A rule, a reviewer, a budget or a cancel forbids the call."""


class Answered(ClientError):
    """A reviewer has answered in the tool's place."""


class AlreadyExecuted(ClientError):
    """The call has run before, and what was kept of its result is not of the declared type."""


class Unsettled(ClientError):
    """This call or an identical one has started before, and may or may not have happened."""


class StillPending(ClientError):
    """Nobody has decided in time. The card stays open."""


class Unreachable(ClientError):
    """The console does not answer, or something else answers in its place."""


class BadRequest(ClientError):
    """The console does not accept the token or the request."""
