"""Notices edits to a project, for `up --reload`."""

import os
import time
from contextlib import suppress
from pathlib import Path

from interlock.conf import project, variables
from interlock.protocol.errors import SetupError

_POLL_SECONDS = 0.5
_SKIPPED = ("node_modules", "__pycache__", "site-packages")


class Watcher:
    """It polls: a watch on the whole folder would take in the environment and the database."""

    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path
        self._folders: tuple[Path, ...] = (config_path.parent,)
        self._env_files: list[Path] = []
        self._looked_at = 0.0
        self._follow_the_config()
        self._seen = self._look()

    def changed(self) -> Path | None:
        """A file that was edited, added or removed since the last call."""
        if time.monotonic() - self._looked_at < _POLL_SECONDS:
            return None
        changes = self._seen ^ self._look()
        if not changes:
            return None
        self._follow_the_config()
        self._seen = self._look()
        return min(changes)[0]

    def _follow_the_config(self) -> None:
        with suppress(SetupError):
            found = project.read(self._config_path)
            self._folders = found.dependencies.folders
            self._env_files = [found.env_file] if found.env_file else []

    def _look(self) -> set[tuple[Path, int, int]]:
        files = [self._config_path, self._config_path.with_name("interlock.toml"), *self._env_files]
        for root in self._folders:
            for folder, below, names in os.walk(root):
                below[:] = [name for name in below if _may_hold_source(Path(folder, name))]
                files += [Path(folder, name) for name in names if name.endswith(".py")]
        found = set()
        for file in files:
            with suppress(OSError):
                status = file.stat()
                found.add((file, status.st_mtime_ns, status.st_size))
        self._looked_at = time.monotonic()
        return found


def _may_hold_source(folder: Path) -> bool:
    return not (
        folder.name.startswith(".")
        or folder.name in _SKIPPED
        or folder == variables.data_dir()
        or os.path.exists(folder / "pyvenv.cfg")
    )
