"""The form that answers a question, in the shape that its interrupt expects."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from interlock.models import Review
from interlock.protocol import values
from interlock.protocol.errors import Invalid
from interlock.protocol.interrupts import Shape
from interlock.protocol.values import Json
from interlock.web.presenters import argument_fields

_ACTIONS = {"accept": "Accept", "decline": "Decline", "cancel": "Cancel the tool call"}


@dataclass(frozen=True, kw_only=True)
class Option:
    input_name: str
    value: str
    label: str
    checked: bool


@dataclass(frozen=True, kw_only=True)
class Part:
    """One group of the form. `place` is the path of its answer, as a refusal names it."""

    place: str = ""
    legend: str = ""
    url: str = ""
    optional: bool = False
    several: bool = False
    options: list[Option] = field(default_factory=list)
    # The name of its box for free text.
    text_name: str = ""
    fields: list[argument_fields.Field] = field(default_factory=list)

    @property
    def is_either_or(self) -> bool:
        """Whether its answer is one of its options or free text, and never both."""
        return bool(self.options and self.text_name and not self.several)

    @property
    def has_a_choice(self) -> bool:
        return any(option.checked for option in self.options)


def parts(review: Review, draft: Mapping[str, str]) -> list[Part]:
    """Empty where any text or JSON will do."""
    if review.shape == Shape.ASK_USER:
        return [_question(n, each, draft) for n, each in enumerate(review.value["questions"])]
    if review.shape == Shape.ELICITATION:
        return [_request(n, each, draft) for n, each in enumerate(review.value["requests"])]
    if review.schema and isinstance(review.schema, dict):
        return [Part(fields=argument_fields.for_answer(review.schema, "value"))]
    return []


def read(review: Review, draft: Mapping[str, str]) -> Json:
    form = parts(review, draft)
    if review.shape == Shape.ASK_USER:
        return {"answers": [_answer(part, draft) for part in form]}
    if review.shape == Shape.ELICITATION:
        pairs = zip(review.value["requests"], form, strict=True)
        return {"responses": {each["key"]: _response(each, part, draft) for each, part in pairs}}
    if form and "value" not in draft:
        return argument_fields.read_answer(form[0].fields, draft, "value")
    typed = _typed(draft, "value")
    if not typed.strip():
        raise Invalid.at({"value": "Write an answer."})
    try:
        return values.parse(typed) if draft.get("format") == "json" else typed
    except Invalid as error:
        raise Invalid.at({"value": error.message}) from None


def _typed(draft: Mapping[str, str], name: str) -> str:
    return draft.get(name, "").replace("\r\n", "\n")


def _question(number: int, question: Json, draft: Mapping[str, str]) -> Part:
    kind = question.get("type", "text")
    options = []
    for index, choice in enumerate(question["choices"] if kind != "text" else ()):
        name = f"choice-{number}-{index}" if kind == "multi_select" else f"choice-{number}"
        checked = draft.get(name) == str(index)
        options.append(
            Option(input_name=name, value=str(index), label=choice["value"], checked=checked)
        )
    return Part(
        place=f"value.answers.{number}",
        legend=question["question"],
        optional=not question.get("required", True),
        several=kind == "multi_select",
        options=options,
        text_name=f"text-{number}",
    )


def _answer(part: Part, draft: Mapping[str, str]) -> str:
    chosen = [option.label for option in part.options if option.checked]
    typed = _typed(draft, part.text_name).strip()
    if part.several:
        return json.dumps([*chosen, typed] if typed else chosen, ensure_ascii=False)
    # Words have a radio button of their own, and the form marks those that are not sent.
    return "".join(chosen) or typed


def _request(number: int, request: Json, draft: Mapping[str, str]) -> Part:
    name, place = f"action-{number}", f"value.responses.{request['key']}"
    fields = []
    if request["mode"] == "form" and request["requested_schema"].get("properties"):
        schema = {**request["requested_schema"], "type": "object"}
        fields = argument_fields.for_answer(schema, f"{place}.content")
    return Part(
        place=f"{place}.action",
        legend=request["message"],
        url=request["url"] if request["mode"] == "url" else "",
        options=[
            Option(input_name=name, value=key, label=label, checked=draft.get(name) == key)
            for key, label in _ACTIONS.items()
        ],
        fields=[dataclasses.replace(f, input_name=f"{name}-{f.input_name}") for f in fields],
    )


def _response(request: Json, part: Part, draft: Mapping[str, str]) -> Json:
    action = next((option.value for option in part.options if option.checked), None)
    if action is None:
        raise Invalid.at({part.place: "Choose one."})
    if action != "accept" or request["mode"] == "url":
        return {"action": action}
    root = f"value.responses.{request['key']}.content"
    content = argument_fields.read_answer(part.fields, draft, root) if part.fields else {}
    return {"action": action, "content": content}
