"""Cancel to confirmed stop, beside streaming runs and searches, as a ratio to an idle console."""

import multiprocessing
import threading
import time
from pathlib import Path
from typing import Any

import httpx

from benchmarks.speed.cancels import timed_cancel
from benchmarks.speed.common import AGENT, p95, said
from tests.support.console import Console, eventually, sdk_of

_STREAMS, _SEARCHES, _THREADS = 30, 12, 500
_CANCELS = 60


def measure(console: Console, folder: Path) -> dict[str, Any]:
    def count(where: str) -> int:
        return int(console.sql(f"SELECT count(*) FROM interlock_run WHERE {where}")[0][0])

    for _ in range(_THREADS):
        console.start(AGENT, said("hello"))
    eventually(lambda: count("status = 'succeeded'") == _THREADS, 300)
    idle = _cancels(console, folder / "idle")

    # In a process of its own, so that the timed client does not share its interpreter's lock.
    processes = multiprocessing.get_context("fork")
    searches, streamed, failures = (processes.Value("q") for _ in range(3))
    load = processes.Process(target=_load, args=(console, searches, streamed, failures))
    load.start()
    try:
        eventually(lambda: count("agent = 'talker' AND status <> 'queued'") >= _STREAMS, 300)
        began, before = time.monotonic(), (searches.value, streamed.value)
        busy = _cancels(console, folder / "busy")
        seconds, after = time.monotonic() - began, (searches.value, streamed.value)
    finally:
        load.kill()
        load.join()
    return {
        "idle_p95_ms": round(1000 * p95(idle)),
        "busy_p95_ms": round(1000 * p95(busy)),
        "ratio": round(p95(busy) / p95(idle), 1),
        # These show that the load was served, and not merely held back.
        "searches_a_second": round((after[0] - before[0]) / seconds, 1),
        "streamed_kb_a_second": round((after[1] - before[1]) / seconds / 1000),
        "failed_requests": failures.get_obj().value,
    }


def _cancels(console: Console, folder: Path) -> list[float]:
    folder.mkdir()
    with sdk_of(console, "ana") as sdk:
        return [timed_cancel(console, sdk, "block", folder / str(n)) for n in range(_CANCELS)]


def _load(console: Console, searches: Any, streamed: Any, failures: Any) -> None:
    """Clients that ask again as soon as they have an answer. They read it, and parse nothing."""
    headers = {"x-api-key": console.tokens["otto"]}
    talk = {"assistant_id": "talker", "input": said("Talk"), "stream_mode": "messages-tuple"}

    def add(counter: Any, amount: int) -> None:
        with counter.get_lock():
            counter.value += amount

    def search(http: httpx.Client) -> None:
        http.post("/langgraph/threads/search", json={"limit": _THREADS}).raise_for_status()
        add(searches, 1)

    def stream(http: httpx.Client) -> None:
        with http.stream("POST", "/langgraph/runs/stream", json=talk) as answer:
            for chunk in answer.raise_for_status().iter_raw():
                add(streamed, len(chunk))

    def repeat(request: Any) -> None:
        with httpx.Client(
            base_url=console.url, headers=headers, trust_env=False, timeout=None
        ) as http:
            while True:
                try:
                    request(http)
                except httpx.HTTPError:
                    add(failures, 1)

    for request in [stream] * _STREAMS + [search] * _SEARCHES:
        threading.Thread(target=repeat, args=[request]).start()
    threading.Event().wait()
