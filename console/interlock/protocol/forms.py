"""The questions that come with a form of their own: `ask_user`, and MCP's elicitation."""

import json

from interlock.protocol import schemas
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json

ELICITATION_ACTIONS = ("accept", "decline", "cancel")


def is_ask_user(value: Json) -> bool:
    match value:
        case {"type": "ask_user", "questions": [_, *_] as questions}:
            return all(map(_is_question, questions))
    return False


def _is_question(question: Json) -> bool:
    match question:
        case {"question": str(), "type": "multiple_choice" | "multi_select", "choices": [*choices]}:
            return all(isinstance(c, dict) and isinstance(c.get("value"), str) for c in choices)
        case {"question": str()}:
            return bool(question.get("type", "text") == "text")
    return False


def check_ask_user(value: Json, answer: Json) -> None:
    """An answer need not be one of the choices: the tool always offers "other"."""
    questions = value["questions"]
    if answer == {"status": "cancelled"}:
        return
    count = {"minItems": len(questions), "maxItems": len(questions)}
    answers = {"type": "array", "items": {"type": "string"}, **count}
    status = {"enum": ["answered", "cancelled"]}
    schemas.check_answer(_object({"answers": answers}, status=status), answer)
    problems = {}
    for index, (question, text) in enumerate(zip(questions, answer["answers"], strict=True)):
        chosen = _selection(text) if question.get("type") == "multi_select" else text.strip()
        if chosen is None:
            problem = 'Write the choices as a JSON array in a string, such as "[\\"red\\"]".'
            problems[f"value.answers.{index}"] = problem
        elif not chosen and question.get("required", True) and answer.get("status") != "cancelled":
            problems[f"value.answers.{index}"] = "This needs an answer."
    if problems:
        raise Invalid.at(problems)


def _selection(text: str) -> list[str] | None:
    try:
        chosen = json.loads(text or "[]")
    except (ValueError, RecursionError):
        return None
    return chosen if isinstance(chosen, list) and all(isinstance(c, str) for c in chosen) else None


def is_elicitation(value: Json) -> bool:
    match value:
        case {"type": "mcp_elicitation", "requests": [_, *_] as requests}:
            return all(map(_is_request, requests))
    return False


def _is_request(request: Json) -> bool:
    match request:
        case {"key": str(), "message": str(), "mode": "form", "requested_schema": dict()}:
            return True
        case {"key": str(), "message": str(), "mode": "url", "url": str()}:
            return True
    return False


def check_elicitation(value: Json, answer: Json) -> None:
    response = _object({"action": {"enum": list(ELICITATION_ACTIONS)}}, content={})
    responses = _object({request["key"]: response for request in value["requests"]})
    schemas.check_answer(_object({"responses": responses}), answer)
    problems: dict[str, str] = {}
    for request in value["requests"]:
        given = answer["responses"][request["key"]]
        if given["action"] == "accept" and request["mode"] == "form":
            place = f"value.responses.{request['key']}.content"
            schema = {**request["requested_schema"], "type": "object"}
            problems |= schemas.problems(schemas.closed(schema), given.get("content") or {}, place)
    if problems:
        raise Invalid.at(problems)


def _object(required: dict[str, Json], **optional: Json) -> Json:
    return {
        "type": "object",
        "properties": required | optional,
        "required": list(required),
        "additionalProperties": False,
    }
