"""Finds the conversations in a graph's state, under whichever keys it keeps them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    convert_to_messages,
    convert_to_openai_messages,
)

# The one channel of a graph whose state is a list, and not a table.
ROOT = "__root__"


def channels_of(state: Any) -> Mapping[str, Any]:
    return state if isinstance(state, Mapping) else {ROOT: state}


def histories_in(state: Any, known_keys: Collection[str] = ()) -> dict[str, list[Any]]:
    """The lists that a model is sent, by key. `messages` comes first."""
    found = {
        name: value
        for name, value in channels_of(state).items()
        if isinstance(value, list) and (name in ("messages", *known_keys) or _is_history(value))
    }
    return dict(sorted(found.items(), key=lambda item: item[0] != "messages"))


def _is_history(value: list[Any]) -> bool:
    """Other lists may hold replies or tool results without the rest, on purpose."""
    if not any(isinstance(item, BaseMessage) or _has_calls(item) for item in value):
        return False
    types = {getattr(as_message(item), "type", None) for item in value}
    return "ai" in types and ("human" in types or "system" in types)


def _has_calls(item: Any) -> bool:
    return isinstance(item, dict) and bool(item.get("tool_calls"))


def in_the_form_of(stored: list[Any], messages: list[Any]) -> list[Any]:
    """Code that keeps its history as dicts could not read a message object in it."""
    if not stored or not all(isinstance(item, dict) for item in stored):
        return messages
    as_dict = convert_to_openai_messages if "role" in stored[-1] else BaseMessage.model_dump
    return [as_dict(item) if isinstance(item, BaseMessage) else item for item in messages]


def message_lists_in(state: Any) -> list[list[Any]]:
    """Every list that has a message, whether or not it is a whole conversation yet."""
    return [
        value
        for name, value in channels_of(state).items()
        if isinstance(value, list)
        and (name == "messages" or any(isinstance(item, BaseMessage) for item in value))
    ]


def as_message(item: Any) -> Any:
    """A reducer other than `add_messages` leaves dicts and pairs as they came."""
    if not isinstance(item, dict | tuple | list):
        return item
    try:
        return convert_to_messages([item])[0]
    except (ValueError, KeyError, TypeError, NotImplementedError):
        return item


def last_reply(messages: Sequence[Any]) -> int | None:
    """The index of the model's latest message."""
    backwards = reversed(range(len(messages)))
    return next((index for index in backwards if isinstance(messages[index], AIMessage)), None)
