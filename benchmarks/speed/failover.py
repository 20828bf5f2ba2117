"""From the moment that every open connection to Postgres goes silent, until runs go on."""

import time
from pathlib import Path
from typing import Any

from benchmarks.speed.common import AGENT, CONFIG, said
from tests.support.console import Console, Run, eventually
from tests.support.silence import SilentProxy

_ROUNDS = 3
# By the audit entry at whose commit the silence begins, and whether that commit still arrives.
_CASES = {
    "old_session_holds_locks": (b"effect.succeeded", False),
    "answer_to_a_commit_lost": (b"effect.succeeded", True),
    "answer_to_a_claim_lost": (b"run.running", True),
}


def measure(host: Console, folder: Path) -> dict[str, Any]:
    """A second console has a database on the first one's Postgres, behind the proxy."""
    host.sql("CREATE DATABASE failover")
    direct = host.database_url.replace("///interlock?", "///failover?")
    (folder / "failover").mkdir()
    found = {}
    with (
        SilentProxy.before_postgres(direct) as proxy,
        Console(folder / "failover", CONFIG, INTERLOCK_DATABASE_URL=proxy.url) as console,
    ):
        console.database_url = direct
        for name, (entry, delivered) in _CASES.items():
            samples = [_fail_over(console, proxy, entry, delivered) for _ in range(_ROUNDS)]
            found[f"{name}_worst_s"] = round(max(samples), 1)
        found["next_cancel_ms"] = round(1000 * _cancel(console, folder / "blocked"))
    return found


def _fail_over(console: Console, proxy: SilentProxy, entry: bytes, delivered: bool) -> float:
    """Until the run that was cut off has succeeded, and so has one that was started afterwards."""
    run = console.start(AGENT, said("pay"))
    card = run.card()
    proxy.go_silent_at(entry, delivered=delivered)
    headers = {"x-api-key": console.tokens["rosa"]}
    # The decision is stored before the silence. Its answer may be cut off.
    path = f"/api/v1/reviews/{card['id']}/decision"
    console.http.post(path, json={"type": "approve"}, headers=headers)
    assert proxy.has_tripped.wait(30)
    query = "SELECT 1 FROM interlock_run WHERE id = %s AND status = 'succeeded'"
    eventually(lambda: console.sql(query, run.id), 120)
    console.wait_until_ready()
    later = console.start(AGENT, said("pay"))
    later.decide("approve")
    assert later.ending() == "succeeded"
    seconds = time.monotonic() - proxy.silent_at
    assert run.actions().count("effect.started") == 1
    return seconds


def _cancel(console: Console, flag: Path) -> float:
    run: Run = console.start(AGENT, said(f"block {flag}"))
    eventually(flag.exists)
    sent = time.monotonic()
    run.cancel()
    assert (run.ending(), run["stop_confirmed"]) == ("cancelled", True)
    return time.monotonic() - sent
