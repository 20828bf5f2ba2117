"""Pages, searches, `audit verify` and `audit export`, at full size and at a tenth of it."""

import dataclasses
import functools
import hashlib
import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import psycopg

from benchmarks.speed.common import AGENT, CONFIG, said
from interlock.protocol import chain
from tests.support.console import PASSWORD, Console, eventually
from tests.support.sockets import post

_WAITING, _ENTRIES = 10_000, 1_000_000
_PAGES = ("/", "/runs")
# One cycle has this word, at either size.
_RARE = "marzipan"
# Each address, with a text that its page must have.
_SEARCHES = {
    "/decisions": "Approved by",
    f"/decisions?q={_RARE}": "1 in all",
    "/decisions?q=liquorice": "No decision matches",
    "/decisions?q=rejected": "No decision matches",
    "/decisions?q=failed": "No decision matches",
    "/decisions?q=amount": "Approved by",
    "/audit": "approved pay",
    f"/audit?q={_RARE}": "approved pay",
    "/audit?q=liquorice": "No entry matches",
    "/audit?q=amount": "approved pay",
}
_ID = re.compile("[0-9a-f]{8}[0-9a-f-]{8,}")
_HEADER = [field.name for field in dataclasses.fields(chain.Header)]


def _copy_waiting_run(database: psycopg.Connection[Any], run_id: str, count: int) -> None:
    """Each copy uses one new id for its thread, run, attempt and review."""
    database.execute(
        "CREATE TEMP TABLE new AS SELECT gen_random_uuid() AS id, clock_timestamp() AS created_at "
        f"FROM generate_series(1, {count})"
    )
    ids = "'thread_id', new.id, 'run_id', new.id, 'attempt_id', new.id"
    for table, where in (
        ("thread", "old.id = (SELECT thread_id FROM interlock_run WHERE id = %s)"),
        ("run", "old.id = %s"),
        ("attempt", "old.run_id = %s"),
        ("review", "old.run_id = %s"),
    ):
        database.execute(
            f"INSERT INTO interlock_{table} SELECT copy.* FROM interlock_{table} AS old, new, "
            f"jsonb_populate_record(old, to_jsonb(new) || jsonb_build_object({ids})) AS copy "
            f"WHERE {where}",
            [run_id],
        )
    database.execute("DROP TABLE new")


@functools.lru_cache(maxsize=64)
def _new_id(old: str, cycle: int) -> str:
    """In the form of the old one. An index would be too small if every cycle had the same ids."""
    digits = iter(hashlib.sha256(f"{old}{cycle}".encode()).hexdigest() * 2)
    return "".join(sign if sign == "-" else next(digits) for sign in old)


def _detail_in(cycle: int, detail: str, *, is_rare: bool) -> str:
    if is_rare:
        detail = detail.replace('"amount":5', f'"amount":5,"memo":"{_RARE}"')
    return _ID.sub(lambda found: _new_id(found[0], cycle), detail)


def _extend_chain(database: psycopg.Connection[Any], run_id: str, size: int) -> None:
    """With the entries of one real cycle, over and over."""
    columns = ", ".join([*_HEADER, "detail", "salt"])
    query = f"SELECT {columns} FROM interlock_auditentry WHERE run_id = %s ORDER BY seq"
    cycle = database.execute(query, [run_id]).fetchall()
    [(seq, last, at)] = database.execute(
        "SELECT seq, hash, at FROM interlock_auditentry ORDER BY seq DESC LIMIT 1"
    )
    with database.cursor().copy(f"COPY interlock_auditentry ({columns}, hash) FROM STDIN") as copy:
        for number in range(seq + 1, size + 1):
            turn, place = divmod(number, len(cycle))
            *header, detail, salt = cycle[place]
            detail = _detail_in(turn, detail, is_rare=turn == size // len(cycle) // 10)
            fields = dict(zip(_HEADER, header, strict=True))
            fields |= {"seq": number, "at": at, "previous_hash": last}
            fields["run_id"] = f"00000000-0000-4000-8000-{turn:012x}"
            fields["detail_digest"] = chain.detail_digest(salt, json.loads(detail))
            last = chain.Header(**fields).hash()
            copy.write_row([*fields.values(), detail, salt, last])


def _cost(console: Console, *words: str) -> dict[str, float]:
    command = [*console.program, "audit", *words]
    process = subprocess.Popen(command, env=console.env, stdout=subprocess.DEVNULL)
    # Not the kernel's own peak, which starts at the size of this process.
    watched, peak = psutil.Process(process.pid), 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak = max(peak, watched.memory_info().rss)
        time.sleep(0.1)
    _, process.returncode, usage = ended
    assert process.returncode == 0
    return {"cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_mb": peak / 1e6}


def _page_ms(consoles: list[Console], path: str, expected: str = "") -> list[float]:
    """They take turns, so that a change in the machine's speed reaches both."""

    def seconds(console: Console) -> float:
        began = time.monotonic()
        assert expected in console.http.get(path).raise_for_status().text, path
        return time.monotonic() - began

    rounds = [[seconds(console) for console in consoles] for _ in range(40)]
    return [1000 * statistics.median(samples) for samples in zip(*rounds[10:], strict=True)]


def _fill(console: Console, share: float, waiting_runs: int) -> None:
    done, waiting = (console.start(AGENT, said("pay")) for _ in range(2))
    done.decide("approve")
    assert (done.ending(), waiting.card()["tool"]) == ("succeeded", "pay")
    post(console.http, "/accounts/login/", login="ana", password=PASSWORD)
    entries = int(share * _ENTRIES)
    with psycopg.connect(console.database_url, autocommit=True) as database:
        _copy_waiting_run(database, waiting.id, int(share * waiting_runs))
        # Building it afterwards is faster than keeping it up.
        database.execute("DROP INDEX audit_text")
        _extend_chain(database, done.id, entries)
        subprocess.run([*console.program, "migrate"], env=console.env, check=True)
        database.execute("VACUUM ANALYZE")
    seal = console.folder / "data" / "audit" / "seal.json"
    eventually(lambda: seal.exists() and json.loads(seal.read_text())["seq"] >= entries, 300)


@contextmanager
def _both(console: Console, folder: Path, waiting_runs: int) -> Iterator[list[Console]]:
    (folder / "tenth").mkdir()
    with Console(folder / "tenth", CONFIG) as smaller:
        _fill(smaller, 0.1, waiting_runs)
        _fill(console, 1, waiting_runs)
        yield [smaller, console]


def _search_ms(both: list[Console]) -> dict[str, list[float]]:
    return {f"{path} ms": _page_ms(both, path, text) for path, text in _SEARCHES.items()}


def _compared(found: dict[str, list[float]]) -> dict[str, Any]:
    return {
        name: {"tenth": round(tenth, 1), "full": round(full, 1), "ratio": round(full / tenth, 2)}
        for name, (tenth, full) in found.items()
    }


def measure(console: Console, folder: Path) -> dict[str, Any]:
    with _both(console, folder, _WAITING) as both:
        found = {f"{path} ms": _page_ms(both, path) for path in _PAGES} | _search_ms(both)
        for command in ("verify", "export"):
            costs = [_cost(each, command) for each in both]
            found |= {f"{command} {name}": [cost[name] for cost in costs] for name in costs[0]}
    return _compared(found)


def searches(console: Console, folder: Path) -> dict[str, Any]:
    """Only the auditor's pages and searches."""
    with _both(console, folder, 0) as both:
        return _compared(_search_ms(both))
