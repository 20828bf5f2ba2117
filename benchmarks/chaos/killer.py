"""Kills parts of the console that this benchmark started, and nothing else."""

import random
import threading
from collections import Counter
from contextlib import suppress

import psutil

from tests.support.console import Console

_WEIGHTS = {"executor": 10, "worker": 2, "whole worker": 1, "web": 2, "redis": 2, "postgres": 2}


class Killer(threading.Thread):
    def __init__(self, console: Console, seed: int) -> None:
        super().__init__(daemon=True)
        self.console, self.luck = console, random.Random(seed)
        self.kills: Counter[str] = Counter()
        self.calm = threading.Event()
        self.second = console.spawn("worker", *console.config)

    def run(self) -> None:
        while not self.calm.wait(self.luck.uniform(1, 4)):
            self.revive()
            [kind] = self.luck.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
            with suppress(psutil.Error, IndexError):
                for process in self._victims(kind, self.luck.random()):
                    process.kill()
                self.kills[kind] += 1

    def revive(self) -> None:
        """`up` restarts its own parts. The second worker is ours to restart."""
        if self.second.poll() is not None:
            self.second = self.console.spawn("worker", *self.console.config)

    def _victims(self, kind: str, chance: float) -> list[psutil.Process]:
        if kind in ("web", "redis", "postgres"):
            part: psutil.Process = self.console.part(
                kind, f"{kind}-server", kind.replace("redis", "valkey-server")
            )
            return [part, *part.children()]
        workers = [self.console.part("worker"), psutil.Process(self.second.pid)]
        if kind == "executor":
            wardens = [w for worker in workers for p in worker.children() for w in p.children()]
            executors = [executor for warden in wardens for executor in warden.children()]
            return [executors[int(chance * len(executors))]]
        worker = workers[int(chance * 2)]
        return [worker] if kind == "worker" else [worker, *worker.children(recursive=True)]
