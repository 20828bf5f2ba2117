"""Those who start the runs and decide the cards."""

import itertools
import json
import random
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import psycopg

from benchmarks.chaos.callers import Callers
from tests.support.console import Console

CONFIG = Path(__file__).with_name("langgraph.json")
OPEN = ("queued", "running", "waiting", "cancelling")
_AGENTS = list(json.loads(CONFIG.read_text())["graphs"])
_AT_ONCE = 12
# A run of an agent that runs elsewhere stays open for an idle hour.
_OPEN_RUNS = "SELECT count(*) FROM interlock_run WHERE status = ANY(%s) AND NOT is_outside"


class People:
    """Start runs and decide cards through the API, trying again when it is down."""

    def __init__(self, console: Console, callers: Callers, seed: int) -> None:
        self.console, self.callers, self.seed = console, callers, seed
        self.orders = itertools.count()
        # Decisions that the API confirmed, by review.
        self.confirmed: dict[str, str] = {}
        self.approved: set[str] = set()

    def decision_for(self, order: str) -> dict[str, Any]:
        luck = random.Random(f"{self.seed} decide {order}").random()
        if luck < 0.1:
            return {"type": "reject", "message": "This order is rejected."}
        if luck < 0.3:
            return {"type": "edit", "args": {"order": order, "amount": 42}}
        return {"type": "approve"}

    def ledger(self) -> list[tuple[str, int]]:
        lines = (self.console.folder / "ledger").read_text().splitlines()
        return [(order, int(amount)) for order, amount in map(str.split, lines)]

    def work(self, wanted: int) -> bool:
        """One round. False once enough is approved and nothing is under way."""
        with suppress(httpx.TransportError, httpx.HTTPStatusError, psycopg.OperationalError):
            cards = self._call("GET", "reviews?status=pending")["items"]
            for card in cards:
                self._decide(card)
            [(open_runs,)] = self.console.sql(_OPEN_RUNS, list(OPEN))
            missing = wanted - len(self.approved)
            for number in itertools.islice(self.orders, max(0, min(_AT_ONCE, missing) - open_runs)):
                input = {"messages": [{"role": "user", "content": f"order-{number}"}]}
                self._call(
                    "POST", "runs", {"agent": _AGENTS[number % len(_AGENTS)], "input": input}
                )
            if missing > 0:
                self.callers.top_up()
            return missing > 0 or open_runs > 0 or bool(cards or self.callers.unfinished())
        return True

    def _decide(self, card: dict[str, Any]) -> None:
        order = card["args"]["order"]
        body = self.decision_for(order)
        if card["kind"] == "unknown_outcome":
            body = {"type": "happened" if order in dict(self.ledger()) else "did_not_happen"}
        elif card["args"] == body.get("args"):
            # A rule asks again about a call that has been edited already.
            body = {"type": "approve"}
        self._call("POST", f"reviews/{card['id']}/decision", body)
        self.confirmed[card["id"]] = body["type"]
        if body["type"] in ("approve", "edit"):
            self.approved.add(order)

    def _call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"x-api-key": self.console.tokens["ana"]}
        answer = self.console.http.request(method, f"/api/v1/{path}", json=body, headers=headers)
        return answer.raise_for_status().json()
