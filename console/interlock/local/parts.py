"""A process that `up` starts, watches and stops."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from interlock.protocol.errors import SetupError

# Postgres may have a crash to recover from.
_START_SECONDS = 120


@dataclass
class Part:
    name: str
    command: Sequence[str | Path]
    # Every part keeps this locked file open, which tells the next `up` when all have gone.
    lock: int
    stop_signal: signal.Signals = signal.SIGTERM
    log: Path | None = None
    user: tuple[int, int] = (-1, -1)
    process: subprocess.Popen[bytes] | None = None

    def start(self, stdout: int | None = None) -> subprocess.Popen[bytes]:
        launch = [os.getpid(), int(self.stop_signal), *self.user, *self.command]
        with ExitStack() as stack:
            log = stack.enter_context(self.log.open("ab")) if self.log else None
            self.process = subprocess.Popen(
                [sys.executable, "-Pm", "interlock.local.launch", *map(str, launch)],
                stdin=subprocess.DEVNULL,
                stdout=log or stdout,
                stderr=log,
                pass_fds=[self.lock],
                # Ctrl-C reaches `up` alone, which then stops the parts in order.
                start_new_session=True,
            )
        return self.process

    def hand_over(self, number: signal.Signals) -> "Part":
        """Signals the process, and returns it as a part of its own. This one can start again."""
        if self.process:
            self.process.send_signal(number)
        return replace(self)

    @property
    def exit_code(self) -> int | None:
        return self.process.poll() if self.process else None

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            if self.exit_code is not None or time.monotonic() > deadline:
                raise self.failure()
            time.sleep(0.05)

    def failure(self) -> SetupError:
        if self.log is None:
            return SetupError(f"The {self.name} did not start. Its message is above.")
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-8:])
        return SetupError(f"{self.name} did not start. The end of {self.log}:\n{tail}")


def stop(parts: Sequence[Part], seconds: float) -> None:
    running = [(part, part.process) for part in parts if part.process]
    for part, process in running:
        process.send_signal(part.stop_signal)
    deadline = time.monotonic() + seconds
    for _, process in running:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
        process.kill()
        process.wait()
