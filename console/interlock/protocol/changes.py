"""A state as its change from the step before, so that a long run stores each message once."""

from interlock.protocol.values import Json, canonical


def between(before: dict[str, Json], after: dict[str, Json]) -> dict[str, Json]:
    """For each key: `[]` if it is as it was, `["add", items]`, or `["set", value]`."""
    found: dict[str, Json] = {}
    for key, value in after.items():
        old = before.get(key)
        if key in before and _same(old, value):
            found[key] = []
        elif isinstance(old, list) and isinstance(value, list) and _same(old, value[: len(old)]):
            found[key] = ["add", value[len(old) :]]
        else:
            found[key] = ["set", value]
    return found


def applied(before: dict[str, Json], change: dict[str, Json]) -> dict[str, Json]:
    after = {}
    for key, how in change.items():
        match how:
            case []:
                after[key] = before[key]
            case ["add", items]:
                after[key] = before[key] + items
            case [_, value]:
                after[key] = value
    return after


def _same(one: Json, other: Json) -> bool:
    # To Python, 1 is also True and 1.0.
    return bool(one == other) and canonical(one) == canonical(other)
