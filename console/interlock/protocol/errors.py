"""Errors whose message is written for the person who will read it."""


class SetupError(Exception):
    """A command cannot start. The message names the cause and the fix."""


class Refusal(Exception):
    """A request that was not carried out, and changed nothing."""

    status = 400
    headers: dict[str, str] = {}

    def __init__(self, message: str, fields: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.fields = fields or {}


class SignedOut(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class Outdated(Conflict):
    """What a person confirmed is no longer what they were shown. `fields` names what changed."""


class TooLarge(Refusal):
    status = 413

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message or "The request is larger than 1 MB. Send less, or a link to the data."
        )


class Invalid(Refusal):
    status = 422

    @classmethod
    def at(cls, fields: dict[str, str]) -> "Invalid":
        return cls(" ".join(f"{name}: {problem}" for name, problem in fields.items()), fields)


class TooMany(Refusal):
    status = 429

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(message)
        self.headers = {"Retry-After": str(retry_after)}
