"""A worker's copy of `interlock.toml`."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from interlock.conf.project import files
from interlock.protocol.errors import SetupError
from interlock.system import linux

# An editor may empty the file first, or write it in parts. Half a policy can be a valid one.
_SETTLING_SECONDS = 0.5
_NEVER = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Reading:
    # None if there is no file, or if it cannot be read.
    text: str | None = None
    saved_at: datetime = _NEVER
    error: str = ""

    @property
    def is_blank(self) -> bool:
        """The file is gone or empty."""
        return not (self.error or (self.text or "").strip())


def read(path: Path) -> Reading:
    if linux.is_open_for_writing(path):
        return Reading(error=f"{path} is still being written.")
    try:
        return Reading(files.text(path), datetime.fromtimestamp(path.stat().st_mtime, UTC))
    except FileNotFoundError:
        return Reading()
    except SetupError as error:
        return Reading(error=str(error))


def changed(path: Path, last: Reading) -> Reading | None:
    """What the file holds, once that differs from `last` and has stopped changing."""
    found = read(path)
    if found == last:
        return None
    time.sleep(_SETTLING_SECONDS)
    return found if read(path) == found else None
