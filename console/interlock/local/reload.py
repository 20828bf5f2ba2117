"""Notices edits to what a project's agents have imported, for `up --reload`."""

import os
import time
from contextlib import suppress
from pathlib import Path

from interlock.conf import project, variables
from interlock.protocol.errors import SetupError

_POLL_SECONDS = 0.5


class Watcher:
    """The worker's processes list the files that they import in `listing`, and this polls them."""

    def __init__(self, config_path: Path) -> None:
        self.listing = variables.data_dir() / "imported"
        self._config_path = config_path
        self._env_files: list[Path] = []
        self._seen: dict[Path, tuple[int, int] | None] = {}
        self._looked_at = 0.0
        self.begin()

    def begin(self) -> None:
        """Call it just before a worker starts."""
        with suppress(SetupError):
            found = project.read(self._config_path)
            self._env_files = [found.env_file] if found.env_file else []
        self._seen = {file: _stamp(file) for file in [*self._seen, *self._settings()]}
        self.listing.write_bytes(b"")
        self._began_at = self.listing.stat().st_ctime_ns

    def changed(self) -> Path | None:
        """A file that was edited, added or removed since the worker started."""
        if time.monotonic() - self._looked_at < _POLL_SECONDS:
            return None
        self._looked_at = time.monotonic()
        *listed, _unfinished = self.listing.read_bytes().split(b"\0")
        for file in [*self._settings(), *(Path(os.fsdecode(each)) for each in set(listed))]:
            stamp = _stamp(file)
            if file not in self._seen:
                self._seen[file] = stamp
                # It may have been saved between its import and this first look.
                if stamp and stamp[0] > self._began_at:
                    return file
            elif stamp != self._seen[file]:
                return file
        return None

    def _settings(self) -> list[Path]:
        return [project.graphs_path(self._config_path), *self._env_files]


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size
