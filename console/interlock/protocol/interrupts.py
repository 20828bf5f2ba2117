"""Turns an interrupt's payload into questions, and decisions into the answer it expects."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from interlock.protocol import forms, values
from interlock.protocol.decisions import SETTLEMENTS, Decision, DecisionType
from interlock.protocol.previews import Previewed
from interlock.protocol.states import ReviewKind
from interlock.protocol.values import Json


class Shape(StrEnum):
    """The format of an interrupt, which fixes the format of its answer."""

    BATCHED = "batched"
    PER_CALL = "per_call"
    AGENT_INBOX = "agent_inbox"
    ASK_USER = "ask_user"
    ELICITATION = "elicitation"
    PLAIN = "plain"
    BREAKPOINT = "breakpoint"
    # The guard's own pauses, which take no answer: for a rule, and for an unknown outcome.
    RULE = "rule"
    HELD = "held"


# Agent Inbox's word for each decision, and its switch that allows it.
INBOX_WORDS = {"approve": "accept", "edit": "edit", "respond": "response", "reject": "ignore"}
_INBOX_SWITCHES = INBOX_WORDS | {"respond": "respond"}

_KINDS = {
    Shape.ASK_USER: ReviewKind.QUESTION,
    Shape.ELICITATION: ReviewKind.QUESTION,
    Shape.PLAIN: ReviewKind.QUESTION,
    Shape.BREAKPOINT: ReviewKind.BREAKPOINT,
    Shape.HELD: ReviewKind.UNKNOWN_OUTCOME,
}


@dataclass(frozen=True, kw_only=True)
class Question:
    """One thing to put to a person. A batched interrupt holds `of` of them."""

    interrupt_id: str
    shape: Shape
    allowed: tuple[str, ...]
    position: int = 0
    of: int = 1
    namespace: str = ""
    call_key: str = ""
    tool: str = ""
    args: dict[str, Json] | None = None
    # The arguments as a rule's condition sees them.
    facts: Json = None
    # Of the tool and its canonical arguments: identical calls have the same one.
    call_digest: str = ""
    effect_kind: str = ""
    description: str = ""
    value: Json = None
    schema: Json = None
    # Why the agent's code refused the last answer to it.
    problem: str = ""
    # For a tool call: the `value` and `response_schema` of its interrupt.
    raised: Json = None
    preview: Previewed | None = None

    @property
    def kind(self) -> ReviewKind:
        return _KINDS.get(self.shape, ReviewKind.TOOL_CALL)

    @property
    def gated_call(self) -> str:
        """The call, if it asks once and then passes the guard. Hand-written code may ask about
        one call several times on purpose, and may run it in any way that it likes."""
        return "" if self.shape == Shape.AGENT_INBOX else self.call_key

    @property
    def key(self) -> str:
        """Names what is asked about, even where the interrupt belongs to no guarded call."""
        return self.gated_call or f"{self.interrupt_id}:{self.position}"

    @property
    def can_refuse(self) -> bool:
        return bool(self.gated_call) or DecisionType.REJECT in self.allowed

    @property
    def digest(self) -> str:
        """Of what is shown. An interrupt's id does not depend on its payload."""
        return values.digest([self.tool, self.args, self.value])


def read(interrupt_id: str, value: Json, response_schema: Json) -> list[Question]:
    if calls := _calls(interrupt_id, value, response_schema):
        raised = {"value": value, "response_schema": response_schema}
        return [dataclasses.replace(call, raised=raised) for call in calls]
    shape = Shape.PLAIN
    if response_schema is None and forms.is_ask_user(value):
        shape = Shape.ASK_USER
    elif response_schema is None and forms.is_elicitation(value):
        shape = Shape.ELICITATION
    return [
        Question(
            interrupt_id=interrupt_id,
            shape=shape,
            value=value,
            schema=response_schema,
            allowed=(DecisionType.RESPOND.value,),
        )
    ]


def _calls(interrupt_id: str, value: Json, response_schema: Json) -> list[Question]:
    if _is_batch(value):
        pairs = list(zip(value["action_requests"], value["review_configs"], strict=True))
        return [
            Question(
                interrupt_id=interrupt_id,
                shape=Shape.BATCHED,
                position=position,
                of=len(pairs),
                tool=request["name"],
                args=request["args"],
                description=str(request.get("description") or ""),
                allowed=_known(config["allowed_decisions"]),
            )
            for position, (request, config) in enumerate(pairs)
        ]
    if _is_call(value) and value.get("type") == "tool_approval":
        branches = _branches(response_schema)
        if allowed := _known(list(branches)):
            return [
                Question(
                    interrupt_id=interrupt_id,
                    shape=Shape.PER_CALL,
                    tool=value["name"],
                    args=value["args"],
                    description=str(value.get("description") or ""),
                    allowed=allowed,
                    schema=_edit_schema(response_schema, branches.get("edit")),
                )
            ]
    requests = value if isinstance(value, list) else [value]
    if not all(map(_allowed_by_inbox, requests)):
        return []
    return [
        Question(
            interrupt_id=interrupt_id,
            shape=Shape.AGENT_INBOX,
            position=position,
            of=len(requests),
            tool=request["action_request"]["action"],
            args=request["action_request"]["args"],
            description=str(request.get("description") or ""),
            allowed=_allowed_by_inbox(request),
        )
        for position, request in enumerate(requests)
    ]


def _allowed_by_inbox(request: Json) -> tuple[str, ...]:
    match request:
        case {"action_request": {"action": str(name), "args": dict()}, "config": dict(on)} if name:
            return _known([ours for ours, its in _INBOX_SWITCHES.items() if on.get(f"allow_{its}")])
    return ()


def at_breakpoint(checkpoint_id: str, namespace: str, nodes: list[str]) -> Question:
    return Question(
        interrupt_id=checkpoint_id,
        shape=Shape.BREAKPOINT,
        namespace=namespace,
        value={"next": nodes},
        allowed=(DecisionType.APPROVE.value, DecisionType.REJECT.value),
    )


def answer(decided: Sequence[tuple[Question, Decision]]) -> Json:
    """The resume value for one interrupt, from all of its questions in order."""
    question, decision = decided[0]
    if question.shape == Shape.BATCHED:
        return {"decisions": [_for_middleware(*pair) for pair in decided]}
    if question.shape == Shape.PER_CALL:
        return _for_middleware(question, decision)
    if question.shape == Shape.AGENT_INBOX:
        return [_for_inbox(*pair) for pair in decided]
    return decision.value


def _for_inbox(question: Question, decision: Decision) -> Json:
    args: Json = decision.message if decision.type == DecisionType.RESPOND else None
    if decision.lets_it_run:
        edited = decision.type == DecisionType.EDIT
        args = {"action": question.tool, "args": decision.args if edited else question.args}
    return {"type": INBOX_WORDS[decision.type], "args": args}


def _for_middleware(question: Question, decision: Decision) -> Json:
    type_, args = decision.type, decision.args
    if type_ not in question.allowed:
        # A gate may allow no refusal. It gets what it allows, and the guard refuses the call.
        type_, args = DecisionType(question.allowed[0]), question.args
    if type_ == DecisionType.APPROVE:
        return {"type": "approve"}
    if type_ == DecisionType.EDIT:
        return {"type": "edit", "edited_action": {"name": question.tool, "args": args}}
    rejected = decision.type == DecisionType.REJECT
    return {"type": type_.value, "message": decision.rejection if rejected else decision.message}


def _is_call(value: Json) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("name"), str)
        and isinstance(value.get("args"), dict)
    )


def _is_batch(value: Json) -> bool:
    match value:
        case {"action_requests": [_, *_] as requests, "review_configs": [*configs]}:
            return (
                len(requests) == len(configs)
                and all(map(_is_call, requests))
                and all(isinstance(c, dict) and _known(c.get("allowed_decisions")) for c in configs)
            )
    return False


def _known(names: Json) -> tuple[str, ...]:
    offered = names if isinstance(names, list) else []
    return tuple(t.value for t in DecisionType if t in offered and t not in SETTLEMENTS)


def _resolve(root: Json, part: Json) -> Json:
    name = part.get("$ref", "").removeprefix("#/$defs/")
    return root.get("$defs", {}).get(name, part)


def _branches(schema: Json) -> dict[str, Json]:
    """A per-call `response_schema` is one decision's schema, or a `oneOf` of several."""
    if not isinstance(schema, dict):
        return {}
    parts = [_resolve(schema, part) for part in schema.get("oneOf", [schema])]
    return {part.get("properties", {}).get("type", {}).get("const"): part for part in parts}


def _edit_schema(root: Json, branch: Json) -> Json:
    try:
        action = _resolve(root, branch["properties"]["edited_action"])
        args = _resolve(root, action["properties"]["args"])
    except (KeyError, TypeError):
        return None
    return {**args, "$defs": root.get("$defs", {}) | args.get("$defs", {})}
