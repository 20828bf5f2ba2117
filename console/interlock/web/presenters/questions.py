"""A question and its answer as a person would say them, without the shape of their interrupt."""

import json
from contextlib import suppress

from interlock.protocol import forms
from interlock.protocol.values import Json


def in_words(question: Json) -> Json:
    asked = _parts(question)
    return "\n".join(asked) if asked else question


def with_answers(question: Json, answer: Json) -> list[tuple[Json, Json]]:
    """One pair for each thing that was asked."""
    match answer:
        case {"answers": [*answers]} if forms.is_ask_user(question):
            pairs = zip(question["questions"], answers, strict=False)
            return [(each["question"], _chosen(each, given)) for each, given in pairs]
        case {"responses": dict(responses)} if forms.is_elicitation(question):
            requests = question["requests"]
            return [(each["message"], _response(responses.get(each["key"]))) for each in requests]
    return [(in_words(question), answer)]


def _parts(question: Json) -> list[str]:
    if forms.is_ask_user(question):
        return [each["question"] for each in question["questions"]]
    if forms.is_elicitation(question):
        return [each["message"] for each in question["requests"]]
    return []


def _chosen(question: Json, answer: Json) -> Json:
    """Several choices come as a JSON array in a string."""
    if question.get("type") == "multi_select":
        with suppress(ValueError, TypeError):
            return ", ".join(json.loads(answer))
    return answer


def _response(response: Json) -> Json:
    match response:
        case {"action": "accept", "content": content} if content:
            return content
        case {"action": str(action)}:
            return action.capitalize()
    return response
