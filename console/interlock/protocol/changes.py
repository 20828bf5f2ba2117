"""Reads a step that an earlier release stored as its change from the step before."""

from interlock.protocol.values import Json


def applied(before: dict[str, Json], change: dict[str, Json]) -> dict[str, Json]:
    """For each key: `[]` if it is as it was, `["add", items]`, or `["set", value]`."""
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
