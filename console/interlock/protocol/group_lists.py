"""Several groups as one line: separated by commas, or a JSON list if a name holds a comma."""

import json
import re
from collections.abc import Sequence

from interlock.protocol.errors import Invalid

# A bracket alone may begin a name, as in "[EU] finance".
_JSON_LIST = re.compile(r'\s*\[\s*"')


def read(line: str) -> list[str]:
    try:
        names = json.loads(line) if _JSON_LIST.match(line) else line.split(",")
    except (ValueError, RecursionError):
        names = None
    if names is None or not all(isinstance(name, str) for name in names):
        raise Invalid(
            'Write a list of groups as ["CN=Finance,OU=Groups", "support"], with any backslash '
            "doubled."
        )
    return [name.strip() for name in names if name.strip()]


def write(names: Sequence[str]) -> str:
    line = ", ".join(names)
    if any("," in name for name in names) or _JSON_LIST.match(line):
        return json.dumps(list(names), ensure_ascii=False)
    return line
