"""Kills, silences and fills up parts that this benchmark started, and nothing else."""

import random
import threading
from collections import Counter
from contextlib import suppress

import psutil

from benchmarks.chaos.callers import Callers
from benchmarks.chaos.stores import Stores
from tests.support.console import Console

_WEIGHTS = {
    "executor": 20,
    "caller": 8,
    "worker": 4,
    "whole worker": 2,
    "web": 4,
    "redis": 3,
    "postgres": 3,
    "silent postgres": 3,
    "silent redis": 1,
    "full disk": 2,
}
# These come first, so that even a short test has each.
_OPENING = ("silent postgres", "full disk", "silent redis", "caller")
# The silence begins at the commit of one of these audit entries.
_ENTRIES = (b"run.running", b"review.decided", b"effect.started", b"effect.succeeded")


class Killer(threading.Thread):
    def __init__(self, console: Console, stores: Stores, callers: Callers, seed: int) -> None:
        super().__init__(daemon=True)
        self.console, self.stores, self.luck = console, stores, random.Random(seed)
        self.callers = callers
        self.kills: Counter[str] = Counter()
        self.calm = threading.Event()
        # An error of its own must not pass for a test without trouble.
        self.has_finished = False
        self.second = console.spawn("worker", *console.config)

    def run(self) -> None:
        opening = list(_OPENING)
        while not self.calm.wait(self.luck.uniform(1, 4)):
            self.revive()
            [kind] = self.luck.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
            kind = opening.pop(0) if opening else kind
            with suppress(psutil.Error, IndexError):
                self._strike(kind, self.luck.random())
                self.kills[kind] += 1
        self.has_finished = True

    def revive(self) -> None:
        """`up` restarts its own parts. The second worker and the callers are ours to restart."""
        self.callers.revive()
        if self.second.poll() is not None:
            self.second = self.console.spawn("worker", *self.console.config)

    def _strike(self, kind: str, chance: float) -> None:
        if kind == "silent postgres":
            self._silence_postgres(chance)
        elif kind == "silent redis":
            self.stores.redis.forget_silent()
            self.stores.redis.go_silent()
        elif kind == "full disk":
            self.stores.disk.fill()
            self.calm.wait(2 + 6 * chance)
            self.stores.disk.make_room()
        else:
            for process in self._victims(kind, chance):
                process.kill()

    def _silence_postgres(self, chance: float) -> None:
        proxy, entry = self.stores.postgres, self.luck.choice(_ENTRIES)
        # Those of the last time. The sessions of killed processes would pile up otherwise.
        proxy.forget_silent()
        if chance < 0.8:
            # Either the commit is lost, and its locks stay, or only the answer to it is.
            proxy.go_silent_at(entry, delivered=chance < 0.4)
            if proxy.has_tripped.wait(10):
                return
        proxy.is_down = True
        proxy.go_silent()
        self.calm.wait(8 * chance)
        proxy.is_down = False

    def _victims(self, kind: str, chance: float) -> list[psutil.Process]:
        if kind == "caller":
            callers = list(self.callers.processes.values())
            return [psutil.Process(callers[int(chance * len(callers))].pid)]
        if kind in ("web", "redis", "postgres"):
            part = self.console.part("web") if kind == "web" else self._store(kind)
            return [part, *part.children()]
        workers = [self.console.part("worker"), psutil.Process(self.second.pid)]
        if kind == "executor":
            wardens = [w for worker in workers for p in worker.children() for w in p.children()]
            executors = [executor for warden in wardens for executor in warden.children()]
            return [executors[int(chance * len(executors))]]
        worker = workers[int(chance * 2)]
        return [worker] if kind == "worker" else [worker, *worker.children(recursive=True)]

    def _store(self, kind: str) -> psutil.Process:
        names = ("postgres",) if kind == "postgres" else ("redis-server", "valkey-server")
        found = [child for child in self.stores.keeper.children() if child.name() in names]
        return found[0]
