"""Pages, `audit verify` and `audit export`, on two consoles of which one holds a tenth as much."""

import dataclasses
import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import psutil
import psycopg

from benchmarks.speed.common import AGENT, CONFIG, said
from interlock.protocol import chain
from tests.support.console import PASSWORD, Console, eventually
from tests.support.sockets import post

_WAITING, _ENTRIES = 10_000, 1_000_000
_PAGES = ("/", "/runs", "/audit")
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
            *header, detail, salt = cycle[number % len(cycle)]
            fields = dict(zip(_HEADER, header, strict=True))
            fields |= {"seq": number, "at": at, "previous_hash": last}
            fields["run_id"] = f"00000000-0000-4000-8000-{number // len(cycle):012x}"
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


def _page_ms(consoles: list[Console], path: str) -> list[float]:
    """They take turns, so that a change in the machine's speed reaches both."""

    def seconds(console: Console) -> float:
        began = time.monotonic()
        console.http.get(path).raise_for_status()
        return time.monotonic() - began

    rounds = [[seconds(console) for console in consoles] for _ in range(40)]
    return [1000 * statistics.median(samples) for samples in zip(*rounds[10:], strict=True)]


def _fill(console: Console, share: float) -> None:
    done, waiting = (console.start(AGENT, said("pay")) for _ in range(2))
    done.decide("approve")
    assert (done.ending(), waiting.card()["tool"]) == ("succeeded", "pay")
    post(console.http, "/accounts/login/", login="ana", password=PASSWORD)
    entries = int(share * _ENTRIES)
    with psycopg.connect(console.database_url, autocommit=True) as database:
        _copy_waiting_run(database, waiting.id, int(share * _WAITING))
        _extend_chain(database, done.id, entries)
        database.execute("VACUUM ANALYZE")
    seal = console.folder / "data" / "audit" / "seal.json"
    eventually(lambda: seal.exists() and json.loads(seal.read_text())["seq"] >= entries, 300)


def measure(console: Console, folder: Path) -> dict[str, Any]:
    (folder / "tenth").mkdir()
    with Console(folder / "tenth", CONFIG) as smaller:
        _fill(smaller, 0.1)
        _fill(console, 1)
        both = [smaller, console]
        found = {f"{path} ms": _page_ms(both, path) for path in _PAGES}
        for command in ("verify", "export"):
            costs = [_cost(each, command) for each in both]
            found |= {f"{command} {name}": [cost[name] for cost in costs] for name in costs[0]}
    return {
        name: {"tenth": round(tenth, 1), "full": round(full, 1), "ratio": round(full / tenth, 2)}
        for name, (tenth, full) in found.items()
    }
