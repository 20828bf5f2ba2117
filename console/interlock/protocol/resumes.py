"""Reviews as the interrupts that a LangGraph client expects, and its resume values as decisions."""

import re
from collections.abc import Sequence

from interlock.protocol import interrupts, schemas, values
from interlock.protocol.errors import Conflict, Invalid
from interlock.protocol.interrupts import INBOX_WORDS, Question, Shape
from interlock.protocol.states import ReviewKind
from interlock.protocol.values import Json

_PLACE = "command.resume"


def names_interrupts(resume: Json) -> bool:
    """LangGraph's own test for a map from interrupt ids to answers."""
    keys = resume if isinstance(resume, dict) else ()
    return bool(keys) and all(re.fullmatch("[0-9a-f]{32}", key) for key in keys)


def interrupt(id: str, questions: Sequence[Question]) -> dict[str, Json]:
    """Of a batch, only the calls that are still open. `RemoteGraph` breaks on any other key."""
    first = questions[0]
    raised = first.raised or {}
    value, schema = raised.get("value"), raised.get("response_schema")
    if first.kind == ReviewKind.QUESTION:
        value, schema = first.value, first.schema
    elif first.kind == ReviewKind.UNKNOWN_OUTCOME:
        value = {"type": first.kind.value, "allowed": first.allowed, **_request(first)}
    elif first.shape == Shape.PER_CALL:
        value = {"type": "tool_approval", **(value or {}), **_request(first)}
    elif first.shape == Shape.AGENT_INBOX:
        asked: Json = value if isinstance(value, list) else [value]
        left = [asked[question.position] for question in questions]
        for request, question in zip(left, questions, strict=True):
            request["action_request"]["args"] = question.args
        value = left if isinstance(value, list) else left[0]
    else:
        configs = value["review_configs"] if value else None
        value = {
            "action_requests": [_request(question) for question in questions],
            "review_configs": [
                (configs[q.position] if configs else {})
                | {"action_name": q.tool, "allowed_decisions": list(q.allowed)}
                for q in questions
            ],
        }
    return {"id": id, "value": value} | ({"response_schema": schema} if schema else {})


def _request(question: Question) -> dict[str, Json]:
    return {"name": question.tool, "args": question.args, "description": question.description}


def decisions(questions: Sequence[Question], answer: Json) -> list[dict[str, Json]]:
    """A decision's body for each question, or from Agent Inbox for the first. The decision
    itself checks what is in them."""
    first = questions[0]
    if first.kind == ReviewKind.QUESTION:
        return [{"type": "respond", "value": answer}]
    if _is_from_inbox(first, answer):
        return [_from_inbox(first, dict(answer[0]))]
    if first.kind != ReviewKind.TOOL_CALL or first.shape == Shape.PER_CALL:
        parts = [answer]
    elif first.shape == Shape.AGENT_INBOX:
        parts = answer if isinstance(answer, list) else [answer]
    elif isinstance(answer, dict) and list(answer) == ["decisions"]:
        parts = answer["decisions"]
    else:
        parts = None
    if not (isinstance(parts, list) and all(isinstance(part, dict) for part in parts)):
        raise Invalid.at({_PLACE: f"Write the answer like {values.canonical(example(first))}."})
    if len(parts) != len(questions):
        problem = (
            f"{len(questions)} calls of this interrupt are open, and {len(parts)} are answered."
        )
        if len(questions) < first.of:
            raise Conflict(f"{problem} The others are decided. Read the thread's state again.")
        raise Invalid.at({_PLACE: problem})
    read = _from_inbox if first.shape == Shape.AGENT_INBOX else _from_middleware
    return [read(question, dict(part)) for question, part in zip(questions, parts, strict=True)]


def _is_from_inbox(question: Question, answer: Json) -> bool:
    """Agent Inbox shows the first call of any interrupt, and answers for it in its own words."""
    match answer:
        case [{"type": str(word), "args": _}]:
            return question.kind == ReviewKind.TOOL_CALL and word in INBOX_WORDS.values()
    return False


def for_inbox(asked: dict[str, Json]) -> dict[str, Json]:
    """Agent Inbox reads only the middleware's batches, and looks for `args` under `arguments`."""
    value = asked["value"]
    calls = interrupts.read(asked["id"], value, asked.get("response_schema"))
    if calls[0].shape == Shape.PER_CALL:
        config = {"action_name": calls[0].tool, "allowed_decisions": calls[0].allowed}
        value = value | {"action_requests": [_request(calls[0])], "review_configs": [config]}
    elif calls[0].shape != Shape.BATCHED:
        return asked
    both = [each | {"arguments": each["args"]} for each in value["action_requests"]]
    return asked | {"value": value | {"action_requests": both}}


def example(question: Question) -> Json:
    if question.kind == ReviewKind.QUESTION:
        return "ANSWER"
    if question.shape == Shape.AGENT_INBOX:
        return [{"type": INBOX_WORDS[question.allowed[0]]}]
    decision = {"type": question.allowed[0]}
    is_batch = question.kind == ReviewKind.TOOL_CALL and question.shape != Shape.PER_CALL
    return {"decisions": [decision]} if is_batch else decision


def _from_middleware(question: Question, part: dict[str, Json]) -> dict[str, Json]:
    if part.get("type") == "edit":
        part["args"] = _edited(question, part.pop("edited_action", None), "name")
    return part


def _from_inbox(question: Question, part: dict[str, Json]) -> dict[str, Json]:
    words = {INBOX_WORDS[ours]: ours for ours in question.allowed}
    if question.shape != Shape.AGENT_INBOX and "reject" in question.allowed:
        # It offers its box for a response as the middleware's way to reject.
        words["response"] = "reject"
    type_, args = words.get(str(part.pop("type", ""))), part.pop("args", None)
    if type_ is None:
        raise Invalid.at({_PLACE: f"This request allows only: {', '.join(words)}."})
    if type_ == "edit":
        part["args"] = _edited(question, args, "action")
    elif type_ == "respond" or (type_ == "reject" and isinstance(args, str)):
        part["message"] = args
    elif type_ == "approve" and args is not None and not _is_as_proposed(question, args):
        raise Invalid.at(
            {_PLACE: 'These are not the proposed arguments. Use "edit" to change them.'}
        )
    return {"type": type_, **part}


def _is_as_proposed(question: Question, action: Json) -> bool:
    """A field that somebody has changed, and changed back, comes as text."""
    match action:
        case {"action": question.tool, "args": args}:
            return question.args in (args, schemas.from_text(question.schema, args))
    return False


def _edited(question: Question, action: Json, name: str) -> Json:
    if not isinstance(action, dict) or action.keys() != {name, "args"}:
        raise Invalid.at({_PLACE: f'An edit carries {{"{name}": ..., "args": {{...}}}}.'})
    if action[name] != question.tool:
        raise Invalid.at({_PLACE: f"An edit cannot switch from {question.tool} to another tool."})
    return schemas.from_text(question.schema, action["args"])
