"""Text for a terminal. What a model or a tool wrote must not move the cursor or hide itself."""

import json
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime

from interlock.protocol.values import Json

_UNSEEN = ("Cc", "Cf", "Cs", "Zl", "Zp")


def text(value: Json) -> str:
    written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "".join(
        f"\\u{ord(each):04x}" if each != "\n" and unicodedata.category(each) in _UNSEEN else each
        for each in written
    )


def line(value: Json) -> str:
    return text(value).replace("\n", "\\n")


def moment(at: datetime | None) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if at else "never"


def table(headings: Sequence[str], rows: Sequence[Sequence[Json]]) -> list[str]:
    cells = [[line(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def of_which_erased(count: int) -> str:
    return f", of which {count} {'is' if count == 1 else 'are'} erased" if count else ""
