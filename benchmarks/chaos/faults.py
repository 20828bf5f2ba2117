"""Compares what the tool really did, by its ledger, with what was decided and what is on record."""

import json
import tomllib
from collections import Counter

from benchmarks.chaos.callers import DOORS
from benchmarks.chaos.people import CONFIG, OPEN, People
from tests.support.console import Console

_RUNS = """
    SELECT title, status, (
        SELECT count(*) FROM interlock_review WHERE run_id = run.id AND kind <> 'unknown_outcome'
    ) FROM interlock_run AS run WHERE NOT is_outside
"""
_OUTSIDE_RUNS = """
    SELECT title, agent, (
        SELECT count(*) FROM interlock_review WHERE run_id = run.id AND kind <> 'unknown_outcome'
    ) FROM interlock_run AS run WHERE is_outside
"""
_APPROVED = """
    SELECT title FROM interlock_run AS run JOIN interlock_review ON run_id = run.id
    WHERE decision_type IN ('approve', 'edit')
"""
_UNSETTLED_OUTSIDE = """
    SELECT title FROM interlock_run AS run JOIN interlock_effect AS effect ON run_id = run.id
    WHERE is_outside AND effect.status IN ('started', 'unknown')
"""
# A rule, unlike an agent's own gate, asks again for a call that is run again.
_ASKED_AGAIN = """
    SELECT title FROM interlock_run AS run JOIN interlock_review ON run_id = run.id
    WHERE decision_type = 'did_not_happen' AND run.agent = ANY(%s)
"""
# A full disk may fail a run, and so may its executor's third death. So may the gateway's callers,
# by repeating a rejected call.
_OTHER_FAILURES = """
    SELECT title FROM interlock_run
    WHERE status = 'failed' AND error !~ 'No space left on device|It has died \\d+ times'
    AND NOT (agent = 'gateway' AND error ~ 'rejected')
"""
_DECISIONS = """
    SELECT review.id::text, title, decision_type
    FROM interlock_review AS review JOIN interlock_run AS run ON run.id = run_id
"""
_AUDITED_DECISIONS = """
    SELECT detail::json->>'review_id', decision FROM interlock_auditentry
    WHERE action = 'review.decided'
"""


def find(console: Console, people: People) -> dict[str, list[str]]:
    """The orders that have each fault."""
    paid, runs = people.ledger(), console.sql(_RUNS)
    outside, unfinished = console.sql(_OUTSIDE_RUNS), people.callers.unfinished()
    amounts = {"approve": 100, "edit": 42}
    due = {order: amounts.get(people.decision_for(order)["type"]) for order, _, _ in runs + outside}
    allowed = {order: due[order] for (order,) in console.sql(_APPROVED)}
    payments = Counter(order for order, _ in paid)
    [rule] = tomllib.loads(CONFIG.with_name("interlock.toml").read_text())["rules"]
    again = Counter(order for (order,) in console.sql(_ASKED_AGAIN, [*rule["agent"], *DOORS]))
    # At the gateway, a repeat after the answer is a new call, and may have a card of its own.
    asked_once = runs + [row for row in outside if row[1] != "gateway"]
    ended = [order for order, status, _ in runs if status == "succeeded"]
    ended += [order for order, _, _ in outside if order not in unfinished]
    verified = console.command("audit", "verify")
    return {
        "double effects": [order for order, count in payments.items() if count > 1],
        "unapproved effects": [order for order, amount in paid if allowed.get(order) != amount],
        **_off_the_record(console, paid),
        "damaged results": [file.name for file in (console.folder / "damaged").iterdir()],
        "lost decisions": _forgotten(console, people),
        "asked twice": [order for order, _, cards in asked_once if cards > 1 + again[order]],
        "approved and never paid": [order for order in ended if due[order] and not payments[order]],
        "needless failures": [order for (order,) in console.sql(_OTHER_FAILURES)],
        "stuck runs": [order for order, status, _ in runs if status in OPEN],
        "stuck callers": unfinished + [order for (order,) in console.sql(_UNSETTLED_OUTSIDE)],
        "doors that paid nothing": [
            door for door in DOORS if not any(order.startswith(door) for order in payments)
        ],
        "broken audit chains": [verified.stdout + verified.stderr] if verified.returncode else [],
    }


def _off_the_record(console: Console, paid: list[tuple[str, int]]) -> dict[str, list[str]]:
    """A payment needs an effect that has succeeded or is in doubt, and each try an audit entry."""
    effects = console.sql("SELECT args::text, status FROM interlock_effect")
    succeeded = {_payment(args) for args, status in effects if status == "succeeded"}
    in_doubt = {_payment(args) for args, status in effects if status == "unknown"}
    started = console.sql(
        "SELECT detail::json->>'args' FROM interlock_auditentry WHERE action = 'effect.started'"
    )
    audited = Counter(_payment(args)[0] for (args,) in started)
    tries = {file.name: file.stat().st_size for file in (console.folder / "tried").iterdir()}
    unaudited = [order for order, count in tries.items() if count > audited[order]]
    return {
        "unrecorded effects": [order for order, _ in set(paid) - succeeded - in_doubt] + unaudited,
        "recorded effects that never happened": [order for order, _ in succeeded - set(paid)],
    }


def _payment(args: str) -> tuple[str, int]:
    found = json.loads(args)
    return found["order"], found["amount"]


def _forgotten(console: Console, people: People) -> list[str]:
    """Those with a decision that the API confirmed, and that the review or the trail lacks."""
    stored = {id: (order, decision) for id, order, decision in console.sql(_DECISIONS)}
    audited = dict(console.sql(_AUDITED_DECISIONS))
    forgotten = []
    for id, confirmed in people.confirmed.items():
        order, decision = stored.get(id, (id, None))
        if not decision == audited.get(id) == confirmed:
            forgotten.append(order)
    return forgotten


def history(console: Console, order: str) -> list[str]:
    """Its run's trail, to find out what went wrong."""
    entries = console.sql(
        "SELECT concat_ws(' ', at::time, entry.agent, action, decision, left(detail::text, 300)) "
        "FROM interlock_auditentry AS entry JOIN interlock_run AS run ON run.id = run_id "
        "WHERE title = %s ORDER BY seq",
        order,
    )
    return [line for (line,) in entries]
