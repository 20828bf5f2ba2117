"""What the journal has of an earlier call, as an executor gets it."""

from dataclasses import dataclass
from typing import TypeAlias

from interlock.protocol.values import Json

# A tool's whole return value, as the checkpoint serializer writes it: a format name and bytes.
Stored: TypeAlias = tuple[str, bytes]
# The format of a result that a person typed.
TYPED = "typed"


@dataclass(frozen=True, kw_only=True)
class Past:
    """An earlier call, for its `reconcile` or `compensate` function."""

    effect_id: str
    tool: str
    args: Json
    tries: int
    result: Stored | None = None
