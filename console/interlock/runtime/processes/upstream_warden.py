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
from contextlib import suppress

from interlock.runtime.processes.descendants import Descendants
from interlock.system import linux


class _Warden:
    def __init__(self, worker: socket.socket) -> None:
        self._worker = worker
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
        descendants = Descendants(self._server.pid)
        try:
            # Otherwise the worker would not see the server close them.
            os.close(0)
            os.close(1)
            self._wait_for_stop(descendants)
        finally:
            descendants.stop(grace_seconds)
        # Only now, since the worker may see a server's pipes close before it has quite ended.
        return f"it {descendants.child_ending}"

    def _wait_for_stop(self, descendants: Descendants) -> None:
        while descendants.child_is_running():
            ready, _, _ = select.select([self._worker, self._signals], [], [])
            if self._worker in ready or set(self._signals.recv(4096)) - {signal.SIGCHLD}:
                return


def main() -> None:
    linux.adopt_orphans()
    with socket.socket(fileno=int(sys.argv[1])) as worker, worker.makefile("rb") as lines:
        if order := lines.readline():
            ending = _Warden(worker).run(**json.loads(order))
            with suppress(OSError):
                worker.sendall(f"{ending}\n".encode())


if __name__ == "__main__":
    main()
