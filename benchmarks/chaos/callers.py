"""The agents that run elsewhere: two processes for each door, which both pay every order."""

import subprocess
import sys

from tests.support.console import Console
from tests.support.outside_callers import add_service

# Each is also the name of a service, and the start of its orders' names.
DOORS = ("api", "gateway")
_COPIES = (0, 1)
_AT_ONCE = 4


class Callers:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.orders: dict[str, list[str]] = {door: [] for door in DOORS}
        for door in DOORS:
            add_service(console, door)
        self.processes = {(door, n): self._spawn(door, n) for door in DOORS for n in _COPIES}

    def _spawn(self, door: str, number: int) -> subprocess.Popen[bytes]:
        console = self.console
        own = {"INTERLOCK_URL": console.url, "INTERLOCK_TOKEN": console.tokens[door]}
        command = [sys.executable, "-m", "benchmarks.chaos.caller", door, str(number)]
        with (console.folder / "log").open("a") as log:
            return subprocess.Popen(command, env=console.env | own, stdout=log, stderr=log)

    def revive(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                self.processes[name] = self._spawn(*name)

    def stop(self) -> None:
        for process in self.processes.values():
            process.kill()
            process.wait()

    def unfinished(self, *doors: str) -> list[str]:
        finished = {file.name for file in (self.console.folder / "finished").iterdir()}
        orders = [order for door in doors or DOORS for order in self.orders[door]]
        return [order for order in orders if any(f"{order}.{n}" not in finished for n in _COPIES)]

    def top_up(self) -> None:
        for door, orders in self.orders.items():
            for _ in range(_AT_ONCE - len(self.unfinished(door))):
                orders.append(f"{door}-{len(orders)}")
                (self.console.folder / "orders" / orders[-1]).touch()
