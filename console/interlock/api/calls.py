"""The call API, for agents that run elsewhere. Only a service's token opens it."""

from typing import Any, Literal
from uuid import UUID

from django.http import HttpRequest
from ninja import Body, Router, Status
from ninja.security import APIKeyHeader, HttpBearer
from pydantic import BaseModel, ConfigDict, Field

from interlock.api import shapes
from interlock.api.base import Authenticated, answers
from interlock.governance.outside import asking, reporting
from interlock.models import Person
from interlock.protocol.outside import Answer, Asked, Outcome, Verdict
from interlock.protocol.states import EffectStatus
from interlock.serving import tokens, waiting

# Proxies cut a connection that is silent for about a minute.
_LONGEST_WAIT_SECONDS = 55

_STATUSES = {
    Verdict.PENDING: 202,
    Verdict.PROCEED: 200,
    Verdict.REFUSED: 200,
    Verdict.ANSWERED: 200,
    Verdict.IN_FLIGHT: 409,
    Verdict.UNKNOWN: 409,
    Verdict.ALREADY_EXECUTED: 409,
}


class _Service:
    def authenticate(self, request: HttpRequest, _: str | None) -> Person:
        return tokens.service_of(request)


# These two only name the headers in the OpenAPI document.
class _ServiceBearer(_Service, HttpBearer):
    pass


class _ServiceKey(_Service, APIKeyHeader):
    param_name = "x-api-key"


router = Router(auth=[_ServiceBearer(), _ServiceKey()], tags=["Calls"])


class NewCall(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tool: str = Field(examples=["pay"])
    args: dict[str, Any] = Field(examples=[{"amount": 70}])
    thread: str = Field(description="Your own name for the conversation or job.")
    call_id: str = Field(description="Your own name for this call on that thread.")
    wait: float = Field(0, ge=0, description="Seconds to hold a pending call, up to 55.")
    json_schema: dict[str, Any] | None = Field(None, alias="schema")
    description: str | None = Field(None, description="What the tool does.")
    context: Any = Field(None, description="Anything that helps a reviewer to decide.")


class CallOut(BaseModel):
    id: UUID
    run_id: UUID
    verdict: Verdict
    message: str | None = Field(None, description="Words for the model.")
    review_id: UUID | None = None
    args: dict[str, Any] | None = Field(None, description="Run it with these.")
    idempotency_key: str | None = None
    timeout: float | None = Field(None, description="The seconds that you have to report in.")
    tries: int | None = Field(None, alias="try")
    result: Any = None


class NewOutcome(BaseModel):
    model_config = ConfigDict(extra="forbid")

    status: Literal["succeeded", "failed", "unknown"]
    result: Any = None
    error: str | None = None
    tries: int | None = Field(None, alias="try", description="As `proceed` gave it.")


class OutcomeOut(BaseModel):
    id: UUID
    status: EffectStatus


_REFUSALS = frozenset({401, 403, 413, 422, 429})


@router.post(
    "/calls",
    response={frozenset(_STATUSES.values()): CallOut, _REFUSALS: shapes.Error},
    by_alias=True,
    exclude_unset=True,
    summary="Ask whether a tool call may run",
)
def ask(request: Authenticated, body: Body[NewCall]) -> Status[dict[str, Any]]:
    """It may be repeated. Run the tool only on `proceed`, which is given once."""
    asked = Asked(
        tool=body.tool,
        args=body.args,
        thread=body.thread,
        call_id=body.call_id,
        schema=body.json_schema,
        description=body.description or "",
        context=body.context,
    )
    answer = asking.ask(request.auth, asked)
    if answer.review_id and body.wait:
        waiting.hold(request, answer.review_id, min(body.wait, _LONGEST_WAIT_SECONDS))
    return Status(_STATUSES[answer.verdict], _shown(answer))


def _shown(answer: Answer) -> dict[str, Any]:
    shown: dict[str, Any] = {"id": answer.id, "run_id": answer.run_id, "verdict": answer.verdict}
    if answer.verdict == Verdict.PROCEED:
        return shown | {
            "args": answer.args,
            "idempotency_key": answer.idempotency_key,
            "timeout": answer.timeout,
            "try": answer.tries,
        }
    shown["message"] = answer.message
    if answer.verdict == Verdict.PENDING:
        shown["review_id"] = answer.review_id
    if answer.verdict == Verdict.ALREADY_EXECUTED:
        shown["result"] = answer.result
    return shown


@router.post("/calls/{id}/outcome", response=answers(OutcomeOut), summary="Report an outcome")
def report(request: Authenticated, id: UUID, body: Body[NewOutcome]) -> dict[str, Any]:
    """Say `failed` only if the call has had no effect, and `unknown` if it may have."""
    error = body.error or ""
    if body.status == "unknown":
        # The operator's card gives this as the reason, and must not pass it off as Interlock's.
        error = f"Its caller says: {error}" if error.strip() else "Its caller gave no reason."
    outcome = Outcome(
        status=EffectStatus(body.status),
        result=body.result,
        error=error,
        tries=body.tries,
    )
    return {"id": id, "status": reporting.report(request.auth, id, outcome, is_from_caller=True)}
