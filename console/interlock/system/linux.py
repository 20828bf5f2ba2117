"""The Linux process controls that the standard library lacks."""

import ctypes
import fcntl
import os
import signal
import sys
from pathlib import Path

AVAILABLE = sys.platform == "linux"

_PR_SET_PDEATHSIG = 1
_PR_CAPBSET_READ = 23
_PR_SET_SECUREBITS = 28
_PR_SET_CHILD_SUBREAPER = 36
_PR_CAP_AMBIENT = 47
_PR_CAP_AMBIENT_RAISE = 2
_SECBIT_NO_SETUID_FIXUP = 4
_CAP_DAC_OVERRIDE = 1
_CAP_DAC_READ_SEARCH = 2
_CAPABILITY_VERSION_3 = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _prctl(option: int, first: int, second: int = 0) -> int:
    return _checked(_libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))


def adopt_orphans() -> None:
    """Makes this process the parent of every descendant whose own parent ends."""
    if AVAILABLE:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with(parent: int, signal: int) -> None:
    """The signal comes when the forking *thread* ends, so fork from the main thread only."""
    if AVAILABLE:
        _prctl(_PR_SET_PDEATHSIG, signal)
    if os.getppid() != parent:
        os._exit(1)


def leave_root(uid: int, gid: int) -> None:
    """Becomes another user, who may still pass through root's closed folders.

    Docker grants the wider of the two capabilities only. Without the secure bit, access(2)
    would ignore either.
    """
    narrow = _prctl(_PR_CAPBSET_READ, _CAP_DAC_READ_SEARCH)
    capability = _CAP_DAC_READ_SEARCH if narrow else _CAP_DAC_OVERRIDE
    _prctl(_PR_SET_SECUREBITS, _SECBIT_NO_SETUID_FIXUP)
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    effective_permitted_inheritable = (ctypes.c_uint32 * 6)(*[1 << capability] * 3)
    _checked(_libc.capset(header, effective_permitted_inheritable))
    _prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, capability)


class Strangers:
    """Remembers which of the machine's processes are not ours, so that each is read only once."""

    def __init__(self) -> None:
        # With its folder's inode, which a later process with the same id does not share.
        self._known: set[tuple[int, int]] = set()

    def are_all_but(self, *ours: int) -> bool:
        """True if no other process descends from these. False if one does, or may."""
        if not AVAILABLE:
            return False
        with os.scandir("/proc") as entries:
            now = {(int(each.name), each.inode()) for each in entries if each.name.isdigit()}
        self._known &= now
        strangers = {0, *(pid for pid, _ in self._known)}
        certain = True
        for pid, inode in sorted(now - self._known):
            if pid in ours:
                continue
            try:
                with open(f"/proc/{pid}/stat", "rb") as stat:
                    parent = int(stat.read().rpartition(b")")[2].split()[1])
            except (OSError, IndexError):
                parent = -1
            if parent in strangers:
                strangers.add(pid)
                self._known.add((pid, inode))
            else:
                certain = False
        return certain


def is_open_for_writing(path: Path) -> bool:
    """By a process of this machine. False where that cannot be told, as for another user's file."""
    if not AVAILABLE:
        return False
    try:
        with path.open("rb") as file:
            # The kernel refuses a lease on such a file. If a writer comes while it is held, the
            # holder gets a signal, and the usual one would end this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
