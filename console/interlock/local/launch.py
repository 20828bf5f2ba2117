"""Becomes a part of `up`: `python -m interlock.local.launch PARENT SIGNAL UID GID COMMAND...`.

The part gets SIGNAL when `up` dies, even by KILL. A UID of -1 keeps the current user.
"""

import os
import sys

from interlock.system import linux

if __name__ == "__main__":
    parent, signal, uid, gid = map(int, sys.argv[1:5])
    if uid >= 0:
        try:
            linux.leave_root(uid, gid)
        except OSError as error:
            sys.exit(f"Cannot leave root ({error.strerror}). Run Interlock as an ordinary user.")
    # After the change of user, which would clear it.
    linux.die_with(parent, signal)
    os.execv(sys.argv[5], sys.argv[5:])
