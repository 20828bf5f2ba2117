"""What clients cost the web: bytes pushed to an open page, and memory for those that never read."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.speed.common import said
from tests.support import deaf_clients, sockets
from tests.support.console import PASSWORD, Console, Run, eventually, sdk_of

_MB = 1_000_000
_STREAMS, _SOCKETS = 50, 100
# With the call that waits for the clients and the last reply, these fill the default budget of 200.
_MANY_CALLS, _LARGE_RESULT = "1000 " * 198, str(20 * _MB)
# Far longer than a client may leave something unread, or a ping unanswered.
_LINGER_SECONDS = 120


@contextmanager
def _signed_in(console: Console) -> Iterator[httpx.Client]:
    with httpx.Client(base_url=console.url, trust_env=False, timeout=60) as session:
        sockets.post(session, "/accounts/login/", login="ana", password=PASSWORD)
        yield session


def pushed(console: Console, folder: Path) -> dict[str, Any]:
    run = console.start("bulky", said(f"{folder / 'go'} {_LARGE_RESULT}"))
    with (
        _signed_in(console) as session,
        sockets.socket(console, session, f"page=run&run={run.id}") as page,
    ):
        pushes = [page.recv(60)]
        (folder / "go").touch()
        assert run.ending(300) == "succeeded"
        assert console.start("bulky", said("Thanks"), after=run).ending(300) == "succeeded"
        while "Later on this thread" not in pushes[-1]:
            pushes.append(page.recv(60))
        assert any("20,000,000 characters" in push for push in pushes)
        return {
            "pushes": len(pushes),
            "pushed_mb": round(sum(len(push.encode()) for push in pushes) / _MB, 3),
            "page_mb": round(len(session.get(f"/runs/{run.id}").content) / _MB, 3),
        }


@contextmanager
def _sampling(process: psutil.Process) -> Iterator[list[int]]:
    """The list fills with its resident memory."""
    samples, done = [process.memory_info().rss], threading.Event()

    def sample() -> None:
        while not done.wait(0.02):
            samples.append(process.memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def _unread(console: Console, gate: Path, calls: str) -> dict[str, Any]:
    web = console.part("web")
    with _signed_in(console) as session, sdk_of(console, "ana") as sdk, ExitStack() as stack:
        modes = ["values", "messages-tuple"]
        made = sdk.runs.create(None, "bulky", input=said(f"{gate} {calls}"), stream_mode=modes)
        run, query = Run(console, made["run_id"], None), f"page=run&run={made['run_id']}"
        # So that the web has loaded its templates.
        session.get(f"/runs/{run.id}").raise_for_status()
        memory = stack.enter_context(_sampling(web))
        cookie = sockets.cookie_of(session)
        clients = [deaf_clients.stream(console, made) for _ in range(_STREAMS)]
        clients += [deaf_clients.page_socket(console, cookie, query) for _ in range(_SOCKETS)]
        statuses = [deaf_clients.status_of(stack.enter_context(client)) for client in clients]
        assert statuses == [200] * _STREAMS + [101] * _SOCKETS
        gate.touch()
        # Through the API, asking would itself make the web read the output.
        query = "SELECT status FROM interlock_run WHERE id = %s AND status = ANY(%s)"
        ending = eventually(lambda: console.sql(query, run.id, ["succeeded", "failed"]), 600)
        assert ending == [("succeeded",)], run["error"]
        give_up = time.monotonic() + _LINGER_SECONDS
        while deaf_clients.still_served(web, clients) and time.monotonic() < give_up:
            time.sleep(1)
        return {
            "peak_growth_mb": round((max(memory) - memory[0]) / _MB),
            "final_growth_mb": round((memory[-1] - memory[0]) / _MB),
            "dropped": len(clients) - deaf_clients.still_served(web, clients),
        }


def unread(console: Console, folder: Path) -> dict[str, Any]:
    many = _unread(console, folder / "many", _MANY_CALLS)
    # Memory that the first case has freed would hide what the second takes.
    console.down()
    console.up()
    return {"200_steps": many, "20_mb_result": _unread(console, folder / "large", _LARGE_RESULT)}
