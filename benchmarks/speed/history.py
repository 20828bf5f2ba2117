"""Pages, `audit verify` and `audit export`, at a tenth of the full size and then at all of it."""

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

from benchmarks.speed.common import AGENT, said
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


def _page_ms(console: Console, path: str) -> float:
    samples = []
    for _ in range(40):
        began = time.monotonic()
        console.http.get(path).raise_for_status()
        samples.append(time.monotonic() - began)
    return 1000 * statistics.median(samples[10:])


def measure(console: Console, folder: Path) -> dict[str, Any]:
    done, waiting = (console.start(AGENT, said("pay")) for _ in range(2))
    done.decide("approve")
    assert (done.ending(), waiting.card()["tool"]) == ("succeeded", "pay")
    post(console.http, "/accounts/login/", login="ana", password=PASSWORD)
    seal, sizes = console.folder / "data" / "audit" / "seal.json", []
    for share, added in (0.1, 0.1), (1, 0.9):
        entries = int(share * _ENTRIES)
        with psycopg.connect(console.database_url, autocommit=True) as database:
            _copy_waiting_run(database, waiting.id, int(added * _WAITING))
            _extend_chain(database, done.id, entries)
            database.execute("VACUUM ANALYZE")
        size = {
            f"{command} {k}": v
            for command in ("verify", "export")
            for k, v in _cost(console, command).items()
        }
        eventually(lambda n=entries: json.loads(seal.read_text())["seq"] > n, 300)
        sizes.append(size | {f"{path} ms": _page_ms(console, path) for path in _PAGES})
    tenth, full = sizes
    return {
        name: {
            "tenth": round(tenth[name], 1),
            "full": round(full[name], 1),
            "ratio": round(full[name] / tenth[name], 2),
        }
        for name in full
    }
