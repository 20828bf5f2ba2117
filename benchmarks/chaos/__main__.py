"""`make chaos`. The seed fixes decisions, tool faults and the order of kills, but not timing."""

import argparse
import itertools
import json
import platform
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import httpx

from benchmarks.chaos.killer import Killer
from tests.support.console import Console

_AT_ONCE = 12
_OPEN = ("queued", "running", "waiting", "cancelling")
# With the killing over, a run that has not ended after this long is stuck.
_CALM_SECONDS = 90
_LIBRARIES = ("langgraph", "langchain", "langgraph-checkpoint-postgres", "celery", "django")


class People:
    """Start runs and decide cards through the API, trying again when it is down."""

    def __init__(self, console: Console, seed: int) -> None:
        self.console, self.seed = console, seed
        self.orders = itertools.count()
        # Decisions that the API confirmed, by review.
        self.confirmed: dict[str, str] = {}
        self.approved: set[str] = set()

    def decision_for(self, order: str) -> dict[str, Any]:
        luck = random.Random(f"{self.seed} decide {order}").random()
        if luck < 0.1:
            return {"type": "reject"}
        if luck < 0.3:
            return {"type": "edit", "args": {"order": order, "amount": 42}}
        return {"type": "approve"}

    def ledger(self) -> list[tuple[str, int]]:
        lines = (self.console.folder / "ledger").read_text().splitlines()
        return [(order, int(amount)) for order, amount in map(str.split, lines)]

    def work(self, wanted: int) -> bool:
        """One round. False once enough is approved and no run is open."""
        with suppress(httpx.TransportError, httpx.HTTPStatusError):
            for card in self._call("GET", "reviews?status=pending")["items"]:
                self._decide(card)
            open_runs = sum(len(self._call("GET", f"runs?status={s}")["items"]) for s in _OPEN)
            missing = wanted - len(self.approved)
            for number in itertools.islice(self.orders, max(0, min(_AT_ONCE, missing) - open_runs)):
                input = {"messages": [{"role": "user", "content": f"order-{number}"}]}
                self._call(
                    "POST", "runs", {"agent": ("batched", "per_call")[number % 2], "input": input}
                )
            return missing > 0 or open_runs > 0
        return True

    def _decide(self, card: dict[str, Any]) -> None:
        order = card["args"]["order"]
        body = self.decision_for(order)
        if card["kind"] == "unknown_outcome":
            body = {"type": "happened" if order in dict(self.ledger()) else "did_not_happen"}
        self._call("POST", f"reviews/{card['id']}/decision", body)
        self.confirmed[card["id"]] = body["type"]
        if body["type"] in ("approve", "edit"):
            self.approved.add(order)

    def _call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"x-api-key": self.console.tokens["ana"]}
        answer = self.console.http.request(method, f"/api/v1/{path}", json=body, headers=headers)
        return answer.raise_for_status().json()


def _faults(console: Console, people: People) -> dict[str, int]:
    paid = people.ledger()
    stored = dict(console.sql("SELECT id::text, decision_type FROM interlock_review"))
    audited = dict(
        console.sql(
            "SELECT detail::json->>'review_id', decision FROM interlock_auditentry "
            "WHERE action = 'review.decided'"
        )
    )
    calls = console.sql(
        "SELECT title, status, (SELECT count(*) FROM interlock_review WHERE run_id = run.id "
        "AND kind = 'tool_call') FROM interlock_run AS run"
    )
    allowed = {
        order: {"approve": 100, "edit": 42}.get(people.decision_for(order)["type"])
        for order, _, cards in calls
        if cards
    }
    forgotten = sum(
        not stored.get(id) == audited.get(id) == t for id, t in people.confirmed.items()
    )
    # Approved and never paid, or put to a person a second time.
    ignored = sum(
        cards > 1
        or (status == "succeeded" and bool(allowed.get(order)) and order not in dict(paid))
        for order, status, cards in calls
    )
    return {
        "double effects": len(paid) - len(dict(paid)),
        "unapproved effects": sum(allowed.get(order) != amount for order, amount in paid),
        "lost decisions": forgotten + ignored,
        "stuck runs": sum(status in _OPEN for _, status, _ in calls),
        "broken audit chains": console.command("audit", "verify").returncode,
    }


def _measure(console: Console, seed: int, approvals: int, minutes: int) -> dict[str, Any]:
    people, killer = People(console, seed), Killer(console, seed)
    began = time.monotonic()
    killer.start()
    try:
        while len(people.approved) < approvals and time.monotonic() < began + minutes * 60:
            people.work(approvals)
            time.sleep(0.2)
        killer.calm.set()
        killer.join()
        give_up = time.monotonic() + _CALM_SECONDS
        while people.work(0) and time.monotonic() < give_up:
            killer.revive()
            time.sleep(0.2)
    finally:
        killer.calm.set()
        killer.second.terminate()
        killer.second.wait()
    console.wait_until_ready()
    settled = Counter(t for t in people.confirmed.values() if "happen" in t)
    return {
        "approvals": len(people.approved),
        "payments": len(people.ledger()),
        "unknown outcomes settled": settled,
        "kills": killer.kills,
        "runs": dict(console.sql("SELECT status, count(*) FROM interlock_run GROUP BY 1")),
        "errors": dict(
            console.sql("SELECT error, count(*) FROM interlock_run WHERE error > '' GROUP BY 1")
        ),
        "seconds": round(time.monotonic() - began),
        "faults": _faults(console, people),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--approvals", type=int, default=500)
    parser.add_argument("--minutes", type=int, default=20, help="give up after this long")
    options = parser.parse_args()
    revision = subprocess.getoutput("git describe --always --dirty")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "tried").mkdir()
        (folder / "ledger").touch()
        config = Path(__file__).with_name("langgraph.json")
        with Console(folder, config, CHAOS_FOLDER=name, CHAOS_SEED=str(options.seed)) as console:
            result = _measure(console, options.seed, options.approvals, options.minutes)
            versions = {library: metadata.version(library) for library in _LIBRARIES}
            versions["python"] = platform.python_version()
            versions["postgres"] = console.sql("SHOW server_version")[0][0]
    print(
        json.dumps(
            {"seed": options.seed, "revision": revision, "versions": versions} | result, indent=2
        )
    )
    return int(any(result["faults"].values()) or result["approvals"] < options.approvals)


if __name__ == "__main__":
    sys.exit(main())
