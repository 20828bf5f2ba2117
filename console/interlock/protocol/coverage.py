"""Which of an agent's calls the guard covers, in words for `interlock check` and its page."""

from dataclasses import dataclass

from interlock.protocol.values import Json


@dataclass(frozen=True)
class Point:
    label: str
    text: str


def of(outline: Json) -> list[Point]:
    """`outline` is what a worker has published about the agent's graph."""
    points = [
        Point(
            "Guarded",
            "Every call of a LangChain tool or an @effect function, wherever it is made.",
        )
    ]
    if middleware := (outline or {}).get("own_middleware"):
        points.append(
            Point(
                "Ruled on and recorded, with no journal",
                f"A call that its own middleware carries out itself ({', '.join(middleware)}).",
            )
        )
    if nodes := (outline or {}).get("own_nodes"):
        points.append(
            Point(
                "Recorded, with no journal",
                f"A model's call that its own nodes carry out without a tool ({', '.join(nodes)}). "
                "If a rule denies or holds such a call, the run fails before it. But if the "
                "project has a tool of that name, only that tool is stopped, so invoke the tool.",
            )
        )
    return [
        *points,
        Point("Recorded, and cannot be stopped", "A call that the model's provider runs itself."),
        Point("Not seen", "Whatever else its code does, unasked by a model."),
    ]
