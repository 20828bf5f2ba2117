"""What the console says about a call, read strictly."""

from typing import Any, Literal, Self
from uuid import UUID

import httpx
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

_STATUSES = {"pending": 202, "proceed": 200, "refused": 200, "answered": 200}


class Answer(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    id: UUID
    run_id: UUID
    verdict: Literal[
        "pending", "proceed", "refused", "answered", "in_flight", "unknown", "already_executed"
    ]
    message: str = ""
    """Words for the model."""
    review_id: UUID | None = None
    """With `pending`."""
    args: dict[str, Any] = {}
    """With `proceed`: what to run the tool with. A reviewer may have edited them."""
    idempotency_key: str = ""
    """With `proceed`."""
    timeout: float | None = None
    """With `proceed`: the seconds to report in."""
    try_number: int | None = Field(None, alias="try")
    """With `proceed`: 1, or more if an operator has let the call run again."""
    result: Any = None
    """With `already_executed`."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        has_permit = "args" in self.model_fields_set and self.idempotency_key
        if self.verdict == "proceed" and not has_permit:
            raise ValueError("proceed comes with args and an idempotency_key")
        return self


def read(response: httpx.Response) -> Answer | None:
    """None for anything but a well-formed verdict under its own status."""
    try:
        answer = Answer.model_validate_json(response.content)
    except ValidationError:
        return None
    return answer if response.status_code == _STATUSES.get(answer.verdict, 409) else None
