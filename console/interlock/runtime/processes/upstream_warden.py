"""Runs an MCP server's command, and stops it with all that it started.

The server gets this process's input and output. The worker holds the other end of a socket, and
closing that, or dying, is the order to stop. One line on it then says that no process is left.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from interlock.system import linux

_POLL_SECONDS = 0.002


class _Warden:
    def __init__(self, worker: socket.socket) -> None:
        self._worker = worker
        self._exit_code: int | None = None
        self._signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)

    def run(self, command: list[str], env: dict[str, str], grace_seconds: float) -> str:
        """Returns how the server ended, once every process is gone."""
        own_pid = os.getpid()
        try:
            self._server = subprocess.Popen(
                command,
                env=env,
                process_group=0,
                preexec_fn=lambda: linux.die_with(own_pid, signal.SIGKILL),
            )
        except OSError as error:
            return f"{command[0]} could not be started ({error.strerror})"
        try:
            # Otherwise the worker would not see the server close them.
            os.close(0)
            os.close(1)
            self._wait_for_stop()
        finally:
            self._stop_every_process(grace_seconds)
        # Only now, since the worker may see a server's pipes close before it has quite ended.
        code = self._exit_code or 0
        return f"it was killed by signal {-code}" if code < 0 else f"it exited with status {code}"

    def _wait_for_stop(self) -> None:
        while self._reap() and self._exit_code is None:
            ready, _, _ = select.select([self._worker, self._signals], [], [])
            if self._worker in ready or set(self._signals.recv(4096)) - {signal.SIGCHLD}:
                return

    def _reap(self) -> bool:
        """False once no child is left. Orphans become our children, so that means no descendant."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self._server.pid:
                self._exit_code = os.waitstatus_to_exitcode(status)

    def _stop_every_process(self, grace_seconds: float) -> None:
        self._signal_all(signal.SIGTERM)
        deadline = time.monotonic() + grace_seconds
        while self._reap():
            if time.monotonic() >= deadline:
                self._signal_all(signal.SIGKILL)
            time.sleep(_POLL_SECONDS)
        if not linux.AVAILABLE:
            # Orphans are not ours here. Their process group is all that is left to go by.
            with suppress(OSError):
                os.killpg(self._server.pid, signal.SIGKILL)

    def _signal_all(self, number: signal.Signals) -> None:
        # Parents come first, or a tool would see its child die and carry on.
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.send_signal(number)


def main() -> None:
    linux.adopt_orphans()
    with socket.socket(fileno=int(sys.argv[1])) as worker, worker.makefile("rb") as lines:
        if order := lines.readline():
            ending = _Warden(worker).run(**json.loads(order))
            with suppress(OSError):
                worker.sendall(f"{ending}\n".encode())


if __name__ == "__main__":
    main()
