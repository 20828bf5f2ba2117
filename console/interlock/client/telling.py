"""What the adapters tell a model, besides the tool's own result."""

import json
from typing import Any

from interlock.client.answers import Answer
from interlock.protocol import values


def stored(answer: Answer) -> str:
    """A bare result would let the model believe that the effect has happened once more."""
    return f"{answer.message} Its result was: {json.dumps(answer.result, ensure_ascii=False)}"


def is_edited(asked: dict[str, Any], approved: dict[str, Any]) -> bool:
    return values.canonical(asked) != values.canonical(approved)


def with_edit(result: Any, approved: dict[str, Any]) -> Any:
    """Without this, the model would report the call as it proposed it."""
    if not isinstance(result, str):
        return result
    edit = json.dumps(approved, ensure_ascii=False)
    return f"{result}\n\nA reviewer edited this call. It ran with these arguments: {edit}"
