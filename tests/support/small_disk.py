"""A small file system in memory, which only chosen processes see, and which can be filled."""

import errno
import os
import shutil
import subprocess
from pathlib import Path

# The sockets stay where they were, so that processes outside can reach Postgres.
_MOUNT = """
    mount -t tmpfs -o size="$2",mode=700 tmpfs "$1.small"
    mkdir -p -m 700 "$1/sockets"
    cp -a "$1/." "$1.small"
    mount --bind "$1/sockets" "$1.small/sockets"
    mount --rbind "$1.small" "$1"
    echo mounted
    read -r _ || true
"""


class SmallDisk:
    """For a data folder. It is in a mount namespace, so it goes when its last process does."""

    def __init__(self, folder, size="1g"):
        self.folder, self._size = folder, size

    def __enter__(self):
        Path(f"{self.folder}.small").mkdir()
        is_root = os.geteuid() == 0
        unshare = ["unshare", "--mount", *([] if is_root else ["--map-root-user"])]
        self._holder = subprocess.Popen(
            [*unshare, "sh", "-ec", _MOUNT, "sh", self.folder, self._size],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"mounted\n", "Mount namespaces are not allowed."
        self._enter = ["nsenter", f"--target={self._holder.pid}", "--mount"]
        self._enter += [] if is_root else ["--user", "--preserve-credentials"]
        # Put before a command, this lets it see the disk. It keeps its own user.
        as_before = ["unshare", f"--map-user={os.geteuid()}", f"--map-group={os.getegid()}"]
        self.inside = [*self._enter, f"--wd={self.folder.parent}", *([] if is_root else as_before)]
        self._seen = Path(f"/proc/{self._holder.pid}/root{self.folder}")
        assert self._seen.stat().st_dev != self.folder.stat().st_dev
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    def fill(self):
        """Shrinks it to little more than it holds, and writes until no byte is left."""
        self._resize(shutil.disk_usage(self._seen).used + 64 * 2**20)
        with (self._seen / "filler").open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(2**20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def make_room(self):
        (self._seen / "filler").unlink(missing_ok=True)
        self._resize(self._size)

    def _resize(self, size):
        # Without the options that it has now, some of which may not be given again.
        remount = ["mount", "--options-mode=ignore", "-o", f"remount,size={size}", self.folder]
        subprocess.run([*self._enter, *remount], check=True)
