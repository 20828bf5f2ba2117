"""A person's answer to a review, checked before anything stores it."""

from dataclasses import dataclass
from enum import StrEnum

from interlock.protocol import schemas, values
from interlock.protocol.errors import Invalid
from interlock.protocol.states import ReviewKind
from interlock.protocol.values import Json

# LangChain leaves this out of a rejection that has a reason, and models then try again.
NOT_EXECUTED = (
    "The tool was not executed. Do not retry this tool call unless the user explicitly requests it."
)

# How each refusal that no person made begins.
EXPIRED = "The review expired: "
EXPIRED_BEFORE = "The review of this same call has expired"
REJECTED_BEFORE = "A reviewer has already rejected this same call"


def is_by_policy(rejection: str) -> bool:
    first = rejection.partition("\n")[0]
    is_denial = first.startswith('The rule "') and first.endswith('" denies this call.')
    return is_denial or first.startswith((EXPIRED, EXPIRED_BEFORE, REJECTED_BEFORE))


def could_repeat(tool: str) -> str:
    return (
        f"The graph's own code may already have carried out a call of {tool}, which has no "
        "journal. Running that code again could repeat it, so it was not run again."
    )


class DecisionType(StrEnum):
    APPROVE = "approve"
    EDIT = "edit"
    RESPOND = "respond"
    REJECT = "reject"
    HAPPENED = "happened"
    DID_NOT_HAPPEN = "did_not_happen"
    GIVE_UP = "give_up"


APPROVALS = (DecisionType.APPROVE, DecisionType.EDIT)
SETTLEMENTS = (DecisionType.HAPPENED, DecisionType.DID_NOT_HAPPEN, DecisionType.GIVE_UP)


VERDICTS: dict[str, str] = {
    DecisionType.APPROVE: "approved",
    DecisionType.EDIT: "edited and approved",
    DecisionType.RESPOND: "answered",
    DecisionType.REJECT: "rejected",
    DecisionType.HAPPENED: "confirmed",
    DecisionType.DID_NOT_HAPPEN: "ruled out",
    DecisionType.GIVE_UP: "given up",
}


@dataclass(frozen=True)
class Decision:
    type: DecisionType
    message: str = ""
    args: dict[str, Json] | None = None
    value: Json = None

    @property
    def lets_it_run(self) -> bool:
        return self.type in APPROVALS

    @property
    def rejection(self) -> str:
        """What the model is told about a rejected call."""
        return f"{self.message}\n\n{NOT_EXECUTED}".lstrip()


def validate(
    body: dict[str, Json],
    *,
    kind: str,
    allowed: list[str],
    proposed: dict[str, Json] | None,
    schema: Json,
) -> Decision:
    """LangGraph saves a malformed answer and then fails on every later one, so none gets by."""
    if body.get("type") not in allowed:
        raise Invalid.at({"type": f"This review allows only: {', '.join(allowed)}."})
    type_ = DecisionType(body["type"])
    needed = _needed_field(type_, kind)
    if needed and needed not in body:
        raise Invalid.at({needed: f"This is required to {type_}."})
    # An approval that came with arguments would run others than its sender believes.
    if extra := body.keys() - {"type", "message", needed}:
        raise Invalid.at(dict.fromkeys(sorted(extra), f"This has no place in '{type_}'."))

    message = body.get("message")
    if not isinstance(message, str | None):
        raise Invalid.at({"message": "This must be text."})
    if needed == "message" and not (message or "").strip():
        raise Invalid.at({"message": "Write what the model should be told."})
    for field in body:
        try:
            # An edit may carry over a NUL that the model proposed; nothing else needs one.
            values.check(body[field], allow_nul=field == "args")
        except Invalid as error:
            raise Invalid.at({field: error.message}) from None

    if needed == "args":
        if not isinstance(body["args"], dict):
            raise Invalid.at({"args": "This must be an object with all arguments."})
        schemas.check_edit(schema, proposed or {}, body["args"])
    if needed == "value" and schema is not None:
        schemas.check_answer(schema, body["value"])
    return Decision(type_, message or "", body.get("args"), body.get("value"))


def _needed_field(type_: DecisionType, kind: str) -> str | None:
    if type_ == DecisionType.EDIT:
        return "args"
    if type_ == DecisionType.RESPOND:
        return "value" if kind == ReviewKind.QUESTION else "message"
    return None
