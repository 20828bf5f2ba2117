"""The warden runs no agent code, so it can always stop its executor and all that it started."""

import os
import signal
import socket
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait

import psutil
import psycopg

from interlock.database import connections
from interlock.protocol.control import (
    Clean,
    Drain,
    Hold,
    Killing,
    Release,
    Setup,
    Started,
    Stop,
    Stopped,
)
from interlock.runtime.processes import memory, output
from interlock.runtime.processes.descendants import Descendants
from interlock.system import linux

# Code can take about a gigabyte in this time.
_MEMORY_SECONDS = 0.5
# How long the last of an attempt's output may take to reach the log: before the worker is
# answered, and before the warden ends.
_SETTLE_SECONDS = 0.1
_LAST_SETTLE_SECONDS = 2


def watch(worker: Connection, channel: Connection, setup: Setup, serve: Callable[[], None]) -> None:
    os.setsid()
    linux.adopt_orphans()
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    # The executor unblocks this once it can act on it. Until then it would be fatal.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    own_pid, relay = os.getpid(), output.Relay(setup.output_mb)
    executor = os.fork()
    if executor == 0:
        try:
            worker.close()
            relay.divert()
            os.setpgid(0, 0)
            linux.die_with(own_pid, signal.SIGKILL)
            serve()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    channel.close()
    relay.start()
    _Warden(worker, executor, setup, relay).run()
    relay.settle(_LAST_SETTLE_SECONDS)


class _Warden:
    def __init__(
        self, worker: Connection, executor: int, setup: Setup, relay: output.Relay
    ) -> None:
        self.worker, self.executor, self.setup, self.relay = worker, executor, setup, relay
        self.gauge, self.gauged_at = memory.Gauge(), time.monotonic()
        self.hold: Hold | None = None
        self.descendants = Descendants(executor)
        self.worker_lost = False
        self.strangers = linux.Strangers()
        self.signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)

    def run(self) -> None:
        try:
            self.worker.send(Started(self.executor))
            stopped = self._until_stop()
        except (EOFError, OSError):
            stopped = Stopped("The worker was lost.")
        finally:
            self.descendants.stop(self.setup.grace_seconds, self._announce_killing)
        self.relay.settle(_SETTLE_SECONDS)
        try:
            self.worker.send(stopped)
        except OSError:
            self.worker_lost = True
        if self.worker_lost and self.hold:
            self._hand_back(self.hold.attempt_id)

    def _until_stop(self) -> Stopped:
        while self.descendants.child_is_running():
            left = self.hold.deadline - time.monotonic() if self.hold else None
            if left is not None and left <= 0:
                self.worker_lost = True
                return Stopped("The worker missed its heartbeats.")
            if self.hold and self._has_too_much_memory():
                return Stopped(
                    f"The run took over {self.setup.memory_mb:,} MB of memory "
                    "(INTERLOCK_MAX_MEMORY_MB), and was stopped.",
                    is_final=True,
                )
            ready = wait([self.worker, self.signals], left and min(left, _MEMORY_SECONDS))
            if self.signals in ready and set(self.signals.recv(4096)) - {signal.SIGCHLD}:
                return Stopped("The warden was told to end.")
            match self.worker.recv() if self.worker in ready else None:
                case Hold() as hold:
                    self.hold = self.relay.hold = hold
                case Drain():
                    os.kill(self.executor, signal.SIGUSR1)
                case Stop(reason):
                    return Stopped(reason)
                case Release() if self._has_leftovers():
                    return Stopped("The attempt left processes running.")
                case Release() if self._has_grown():
                    return Stopped("The executor has grown.")
                case Release():
                    self.hold = None
                    self.relay.settle(_SETTLE_SECONDS)
                    self.relay.start_afresh()
                    self.worker.send(Clean())
        return Stopped(f"The executor {self.descendants.child_ending}.", crash=True)

    def _has_too_much_memory(self) -> bool:
        if not self.setup.memory_mb or time.monotonic() - self.gauged_at < _MEMORY_SECONDS:
            return False
        self.gauged_at = time.monotonic()
        return self.gauge.is_over(self.setup.memory_mb)

    def _has_grown(self) -> bool:
        """What one run has left in memory must not count against the next."""
        limit = self.setup.memory_mb
        return bool(limit) and self.gauge.has_over(self.executor, limit / 4)

    def _has_leftovers(self) -> bool:
        if self.strangers.are_all_but(os.getpid(), self.executor):
            return False
        return len(psutil.Process().children(recursive=True)) > 1

    def _announce_killing(self) -> None:
        with suppress(OSError):
            self.worker.send(Killing())

    def _hand_back(self, attempt_id: str) -> None:
        """Confirms the stop, and gives up the lease so that the run need not wait for its end."""
        url = self.setup.database_url
        with suppress(psycopg.Error), connections.connect(url) as db:
            db.execute(
                "UPDATE interlock_attempt SET stop_confirmed = true, lease_expires_at = now() "
                "WHERE id = %s AND ended_at IS NULL",
                [attempt_id],
            )
