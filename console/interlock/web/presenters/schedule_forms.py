"""The form that makes a schedule, or changes one."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from interlock.models import Agent, Schedule
from interlock.models.schedules import Overlap
from interlock.protocol import attachments, values
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json
from interlock.runs.schedules import editing, schedule_list
from interlock.web.presenters.start_forms import StartForm

OVERLAPS = {
    Overlap.SKIP.value: "Skip this firing",
    Overlap.ALLOW.value: "Start another run",
    Overlap.REPLACE.value: "Cancel that run, and start a new one",
}
_LABELS = {"schedule": "Cron expression", "timezone": "Time zone"}


def lone_message(input: Json) -> str:
    """The text of an input that holds nothing else."""
    match input:
        case {"messages": [{"role": "user", "content": str(text), **more}]}:
            return "" if more or len(input) > 1 else text
    return ""


def typed_input(schedule: Schedule) -> dict[str, str]:
    """The box's `text` and its `kind`. It starts empty if the input is masked or has files."""
    input = schedule_list.shown_input(schedule)
    if input is None or attachments.without_content(input) != input:
        return {"kind": "message", "text": ""}
    if text := lone_message(input):
        return {"kind": "message", "text": text}
    return {"kind": "json", "text": json.dumps(input, indent=2, ensure_ascii=False)}


def read(posted: Mapping[str, str], agent: Agent, *, is_new: bool) -> editing.Settings:
    """A schedule that is not new keeps its input or its context if that box is left empty."""
    overlap = posted.get("overlap", Overlap.SKIP.value)
    if overlap not in OVERLAPS:
        raise Invalid.at({"overlap": f"Choose from: {', '.join(OVERLAPS)}."})
    settings: editing.Settings = {
        "name": posted.get("name", ""),
        "expression": posted.get("schedule", ""),
        "time_zone": posted.get("timezone", "UTC"),
        "overlap": overlap,
    }
    text = posted.get("input", "").replace("\r\n", "\n")
    if is_new or text.strip():
        is_json = posted.get("kind") == "json"
        settings["input"] = _parsed("input", text) if is_json else _as_message(text, agent)
    if context := posted.get("context", "").strip():
        settings["context"] = _parsed("context", context)
        if not isinstance(settings["context"], dict):
            raise Invalid.at({"context": "This must be a JSON object."})
    return settings


@contextmanager
def labelled_refusals() -> Iterator[None]:
    """Has a refusal name each field as the form does, and not as the API does."""
    try:
        yield
    except Invalid as refusal:
        lines = [
            f"{_LABELS.get(name, name.capitalize())}: {problem}"
            for name, problem in refusal.fields.items()
        ]
        raise Invalid(" ".join(lines) or refusal.message, refusal.fields) from None


def _as_message(text: str, agent: Agent) -> Json:
    if not StartForm(agent).has_message:
        raise Invalid.at({"input": "This agent takes no messages. Choose JSON, and write that."})
    if not text.strip():
        raise Invalid.at({"input": "Write a message for the agent."})
    return {"messages": [{"role": "user", "content": text}]}


def _parsed(field: str, text: str) -> Json:
    try:
        return values.parse(text)
    except Invalid as error:
        raise Invalid.at({field: error.message}) from None
