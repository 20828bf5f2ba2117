"""The form that starts a run: a box for the message, and fields from the agent's schemas."""

import base64
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.core.files.uploadedfile import UploadedFile

from interlock.models import Agent
from interlock.protocol import schemas, values
from interlock.protocol.errors import Conflict, Invalid
from interlock.protocol.values import Json
from interlock.web.presenters import argument_fields
from interlock.web.presenters.argument_fields import Field, Widget

_SCALARS = ("string", "integer", "number", "boolean")
_A_MESSAGE = '{"messages": [{"role": "user", "content": ""}]}'


@dataclass
class Part:
    """The fields of the input, or those of the context."""

    root: str
    schema: Json
    # Whether a run fails without the keys that the schema requires.
    is_checked: bool

    @cached_property
    def fields(self) -> list[Field]:
        if not (self.schema.get("properties") or self.schema.get("type") in _SCALARS):
            return []
        return list(map(self._adapted, argument_fields.for_answer(self.schema, self.root)))

    def _adapted(self, field: Field) -> Field:
        # A box of one line would drop the line ends of a pasted text.
        is_text = self.root == "input" and field.widget == Widget.LINE
        # Pydantic's own titles have a capital for each word.
        names = " / ".join(name.replace("_", " ").capitalize() for name in field.path[1:])
        label = names if names.lower() == field.label.lower() else field.label
        return dataclasses.replace(
            field,
            input_name=f"{self.root}-{field.key}",
            label=label if names else "Input",
            widget=Widget.TEXT if is_text else field.widget,
            optional=field.optional and not field.initial,
        )

    @property
    def required(self) -> list[str]:
        return self.schema.get("required", []) if self.is_checked else []

    def read(self, posted: Mapping[str, str]) -> Json:
        """What was left alone is not sent, so the agent's own default applies to it."""
        if "properties" not in self.schema and self.fields:
            return argument_fields.read_answer(self.fields, posted, self.root)
        sent = {*self.required, *(f.path[1] for f in self.fields if f.is_touched_in(posted))}
        fields = [each for each in self.fields if each.path[1] in sent]
        return argument_fields.read_answer(fields, posted, self.root) if fields else {}

    def problems(self, value: Json) -> dict[str, str]:
        """Only of what a field holds: the schema may be stricter than the graph about the rest."""
        found = schemas.problems(self.schema | {"required": self.required}, value, self.root)
        return {place: text for place, text in found.items() if self.field_at(place)}

    def field_at(self, place: str) -> Field | None:
        return next((f for f in self.fields if f"{place}.".startswith(f"{f.place}.")), None)


@dataclass
class StartForm:
    """On a thread that `goes_on`, an empty field keeps its value, and so none shows a default."""

    agent: Agent
    goes_on: bool = False

    @cached_property
    def has_message(self) -> bool:
        listed = self.agent.schemas.get("input", {}).get("properties", {}).get("messages")
        return self.agent.takes_messages or (
            isinstance(listed, dict) and listed.get("type") == "array"
        )

    @cached_property
    def input(self) -> Part:
        return self._part("input", without="messages" if self.has_message else "")

    @cached_property
    def context(self) -> Part:
        return self._part("context")

    @property
    def has_fields(self) -> bool:
        return self.has_message or bool(self.input.fields)

    @property
    def json_outline(self) -> str:
        return _A_MESSAGE if self.has_message else "{}"

    def _part(self, root: str, without: str = "") -> Part:
        schema = dict(self.agent.schemas.get(root, {}))
        if "properties" in schema:
            schema["required"] = [name for name in schema.get("required", ()) if name != without]
            schema["properties"] = {
                name: {k: v for k, v in part.items() if not (self.goes_on and k == "default")}
                for name, part in schema["properties"].items()
                if name != without and isinstance(part, dict)
            }
            if self.goes_on and (root == "context" or self.has_message):
                schema["required"] = []
        is_checked = root in self.agent.schemas.get("checked", ()) and not self.goes_on
        return Part(root, schema, is_checked)

    def read(
        self, posted: Mapping[str, str], files: Sequence["UploadedFile[Any]"] = ()
    ) -> tuple[Json, dict[str, Json]]:
        """The input and the context. A refusal's `fields` are the names of the form's controls."""
        if posted.get("format", "json" if "input" in posted else "form") == "json":
            return _read_json(posted)
        known = {each.input_name for each in (*self.input.fields, *self.context.fields)}
        if any(name.startswith(("input-", "context-")) for name in posted.keys() - known):
            raise Conflict("The agent's fields have changed. Copy what you typed, and reload.")
        found: dict[str, Json] = {}
        problems: dict[str, str] = {}
        for part in (self.input, self.context):
            try:
                found[part.root] = part.read(posted)
                problems |= part.problems(found[part.root])
            except Invalid as error:
                problems |= error.fields
        if problems:
            raise self._refusal(problems)
        input = found["input"]
        if message := _message(posted.get("message", ""), files):
            input = {"messages": [message], **input}
        elif input == {} and self.has_message:
            raise Invalid("Write a message for the agent.", {"message": ""})
        elif input == {} and self.input.schema.get("required"):
            first = self.input.fields[0].input_name
            raise Invalid("Fill in what the agent needs. To send nothing, use JSON.", {first: ""})
        return input, found["context"]

    def _refusal(self, problems: dict[str, str]) -> Invalid:
        lines, controls = [], {}
        for place, problem in problems.items():
            if field := self.input.field_at(place) or self.context.field_at(place):
                controls[field.input_name] = problem
                place = field.label + place.removeprefix(field.place)
            lines.append(f"{place}: {problem}")
        return Invalid(" ".join(lines), controls)


def _read_json(posted: Mapping[str, str]) -> tuple[Json, dict[str, Json]]:
    def parsed(name: str, text: str) -> Json:
        try:
            return values.parse(text)
        except Invalid as error:
            raise Invalid(f"{name.capitalize()}: {error.message}", {name: ""}) from None

    input = parsed("input", posted.get("input", ""))
    context = parsed("context", posted.get("context", "").strip() or "{}")
    if not isinstance(context, dict):
        raise Invalid("Context: This must be a JSON object.", {"context": ""})
    return input, context


def _message(typed: str, files: Sequence["UploadedFile[Any]"]) -> Json:
    text = typed.replace("\r\n", "\n")
    if not files:
        return {"role": "user", "content": text} if text.strip() else None
    words = [{"type": "text", "text": text}] if text.strip() else []
    return {"role": "user", "content": [*words, *map(_block, files)]}


def _block(file: "UploadedFile[Any]") -> Json:
    """LangChain's standard block, which each provider's package turns into its own."""
    if not file.size:
        raise Invalid(f"The file {file.name!r} is empty.", {"files": ""})
    media_type = file.content_type or "application/octet-stream"
    kind = media_type.partition("/")[0]
    is_media = kind in ("image", "audio", "video") and "svg" not in media_type
    return {
        "type": kind if is_media else "file",
        "base64": base64.b64encode(file.read()).decode(),
        "mime_type": media_type,
        "extras": {"filename": file.name},
    }
