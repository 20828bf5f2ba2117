"""A graph's states as JSON, without converting the whole conversation again at each step."""

from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from interlock.protocol import masks, values
from interlock.protocol.values import Json

# How many tables may be around a list whose items are remembered.
_DEEPEST = 4


class _Known(NamedTuple):
    # Kept so that its id stays its own.
    item: Any
    plain: Json
    # Equal to the item's fields for as long as they stay as they were.
    likeness: object


class PlainStates:
    """An unchanged item of a list gets the very same JSON as before, which nobody may change."""

    def __init__(self) -> None:
        # By the item's `id`.
        self._now: dict[int, _Known] = {}
        self._before: dict[int, _Known] = {}
        # The tool calls in all that has been converted, until the caller clears this.
        self.calls: list[tuple[str, Json]] = []

    def of(self, value: Any, depth: int = 0) -> Json:
        if type(value) is list:
            return [self._item(item) for item in value]
        # A table with `args` may be a tool call, which has to be seen whole.
        if type(value) is dict and depth < _DEEPEST and "args" not in value:
            return {str(values.plain(key)): self.of(item, depth + 1) for key, item in value.items()}
        return self._converted(value)

    def next_step(self) -> None:
        """Forgets the items that the last step has not shown."""
        self._before, self._now = self._now, {}

    def _item(self, item: Any) -> Json:
        known = self._now.get(id(item)) or self._before.get(id(item))
        fields = vars(item) if isinstance(item, BaseMessage) else item
        try:
            # A node may have changed it in place.
            is_as_it_was = known is not None and known.likeness == fields
        except Exception:
            # An array, for one, cannot be compared like this.
            is_as_it_was = False
        if known is None or is_as_it_was is not True:
            plain = self._converted(item)
            known = _Known(item, plain, _likeness(plain))
        self._now[id(item)] = known
        return known.plain

    def _converted(self, value: Any) -> Json:
        plain = values.plain(value)
        self.calls += masks.calls_in(plain)
        return plain


class _Number:
    """To Python, 1 equals 1.0 and True. This equals only a number of the same type."""

    def __init__(self, value: float) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self._value) and other == self._value


def _likeness(plain: Json) -> object:
    if isinstance(plain, dict):
        return {key: _likeness(item) for key, item in plain.items()}
    if isinstance(plain, list):
        return [_likeness(item) for item in plain]
    return _Number(plain) if isinstance(plain, int | float) else plain
