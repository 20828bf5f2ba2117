"""The processes below a warden: its one child, and all that the child has started."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from interlock.system import linux

_POLL_SECONDS = 0.002


class Descendants:
    def __init__(self, child: int) -> None:
        """The child leads a process group of its own."""
        self._child = child
        self._exit_code: int | None = None

    def child_is_running(self) -> bool:
        return self._reap() and self._exit_code is None

    @property
    def child_ending(self) -> str:
        code = self._exit_code or 0
        return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"

    def stop(self, grace_seconds: float, on_first_kill: Callable[[], None] = lambda: None) -> None:
        """Sends TERM, and KILL after the grace. Returns only once no descendant is left."""
        self._signal_all(signal.SIGTERM)
        deadline = time.monotonic() + grace_seconds
        killing = False
        while self._reap():
            if time.monotonic() >= deadline:
                self._signal_all(signal.SIGKILL)
                if not killing:
                    on_first_kill()
                killing = True
            time.sleep(_POLL_SECONDS)
        if not linux.AVAILABLE:
            # Orphans are not ours here. Their process group is all that is left to go by.
            with suppress(OSError):
                os.killpg(self._child, signal.SIGKILL)

    def _reap(self) -> bool:
        """False once no child is left. Orphans become our children, so that means no descendant."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self._child:
                self._exit_code = os.waitstatus_to_exitcode(status)

    def _signal_all(self, number: signal.Signals) -> None:
        # Parents come first, or a tool would see its child die and carry on.
        if self._exit_code is None:
            # A server's command may have changed its user, as sudo does.
            with suppress(PermissionError):
                os.kill(self._child, number)
        for process in psutil.Process().children(recursive=True):
            if process.pid != self._child:
                with suppress(psutil.Error):
                    process.send_signal(number)
