"""Lays a graph out in rows, for an SVG that needs no script."""

from dataclasses import dataclass

from interlock.protocol.values import Json

_HEIGHT, _ROW, _GAP, _MARGIN = 30, 66, 20, 8
# Of the monospace label, at 12 px.
_CHARACTER = 7.3
_LANE = 14


@dataclass(frozen=True)
class Box:
    label: str
    x: int
    y: int
    width: int
    is_end: bool

    @property
    def middle(self) -> int:
        return self.x + self.width // 2


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    boxes: list[Box]
    # An SVG path, and whether the edge is conditional.
    arrows: list[tuple[str, bool]]
    words: str


def draw(edges: list[Json]) -> Drawing | None:
    if not edges:
        return None
    rows = _rows(edges)
    widths = {name: int(len(_label(name)) * _CHARACTER) + 24 for row in rows for name in row}
    spans = [sum(widths[name] + _GAP for name in row) - _GAP for row in rows]
    boxes: dict[str, Box] = {}
    for depth, (row, span) in enumerate(zip(rows, spans, strict=True)):
        x = _MARGIN + (max(spans) - span) // 2
        for name in row:
            y = _MARGIN + depth * _ROW
            boxes[name] = Box(_label(name), x, y, widths[name], name.startswith("__"))
            x += widths[name] + _GAP
    right = _MARGIN + max(spans)
    arrows: list[tuple[str, bool]] = []
    for source, target, conditional in edges:
        a, b = boxes[source], boxes[target]
        bottom = a.y + _HEIGHT
        if b.y - a.y == _ROW:
            bend = f"C{a.middle} {b.y - 14} {b.middle} {bottom + 14}"
            path = f"M{a.middle} {bottom}{bend} {b.middle} {b.y - 2}"
        else:
            # Out below its source, along a lane of its own on the right, and in above its target.
            right += _LANE
            shift = 8 + 6 * (len(arrows) % 3)
            leave, enter = a.x + a.width - shift, b.x + b.width - shift
            out, over = bottom + 4 + (20 - shift) // 2, b.y - 8 - shift // 2
            path = f"M{leave} {bottom}V{out}H{right}V{over}H{enter}V{b.y - 2}"
        arrows.append((path, conditional))
    words = "; ".join(f"{_label(source)} to {_label(target)}" for source, target, _ in edges)
    height = 2 * _MARGIN + (len(rows) - 1) * _ROW + _HEIGHT + 8
    return Drawing(right + _MARGIN, height, list(boxes.values()), arrows, words)


def _label(name: str) -> str:
    return name.strip("_")


def _rows(edges: list[Json]) -> list[list[str]]:
    """Each node goes one row below the first that leads to it, and the end goes last."""
    left = dict.fromkeys(name for source, target, _ in edges for name in (source, target))
    end = [name for name in left if name == "__end__"]
    unplaced = [name for name in left if name not in end]
    rows: list[list[str]] = []
    while unplaced:
        targets = {target for source, target, _ in edges if rows and source in rows[-1]}
        row = [name for name in unplaced if name in targets]
        rows.append(row or ["__start__" if "__start__" in unplaced else unplaced[0]])
        unplaced = [name for name in unplaced if name not in rows[-1]]
    return [*rows, end] if end else rows
