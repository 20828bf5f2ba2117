"""Start, pause, approve, finish: one at a time for the latency, and 20 at once for the rate."""

import asyncio
import statistics
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.types import Command
from langgraph_sdk import get_client

from benchmarks.speed import agent, peers
from benchmarks.speed.common import AGENT, by_part, said
from tests.support.console import Console

# One cycle. It returns the seconds from sending the approval to the tool's start.
Cycle = Callable[[], Awaitable[float]]

_APPROVE = {"decisions": [{"type": "approve"}]}
_ROUNDS, _ALONE, _AT_ONCE, _TOGETHER = 5, 30, 20, 120


def served(url: str, token: str | None) -> Cycle:
    client = get_client(url=url, api_key=token)

    async def cycle() -> float:
        thread = (await client.threads.create())["thread_id"]
        paused: Any = await client.runs.wait(thread, AGENT, input=said("pay"))
        resume = {paused["__interrupt__"][0]["id"]: _APPROVE}
        sent = time.monotonic()
        done: Any = await client.runs.wait(thread, AGENT, command={"resume": resume})
        assert done["messages"][-1]["content"] == "Done.", done
        return float(done["messages"][-2]["content"]) - sent

    return cycle


def in_process(saver: AsyncPostgresSaver) -> Cycle:
    graph: Any = agent.graph.copy({"checkpointer": saver})

    async def cycle() -> float:
        config = {"configurable": {"thread_id": str(uuid.uuid4())}}
        [pause] = (await graph.ainvoke(said("pay"), config))["__interrupt__"]
        sent = time.monotonic()
        done = await graph.ainvoke(Command(resume={pause.id: _APPROVE}), config)
        return float(done["messages"][-2].content) - sent

    return cycle


async def rate(cycle: Cycle, count: int = _TOGETHER) -> float:
    left = iter(range(count))

    async def client() -> None:
        for _ in left:
            await cycle()

    began = time.monotonic()
    await asyncio.gather(*(client() for _ in range(_AT_ONCE)))
    return count / (time.monotonic() - began)


async def latency(cycle: Cycle, count: int = _ALONE) -> float:
    return 1000 * statistics.median([await cycle() for _ in range(count)])


def cpu_seconds(console: Console) -> dict[str, float]:
    spent = dict.fromkeys(parts := by_part(console), 0.0)
    for name, processes in parts.items():
        for process in processes:
            with suppress(psutil.Error):
                spent[name] += sum(process.cpu_times()[:4])
    return spent | {"client": time.process_time()}


async def _rounds(console: Console, aegra_url: str, database_url: str) -> dict[str, Any]:
    async with AsyncPostgresSaver.from_conn_string(database_url) as saver:
        servers = {
            "interlock": served(f"{console.url}/langgraph", console.tokens["ana"]),
            "aegra": served(aegra_url, None),
            "floor": in_process(saver),
        }
        for cycle in servers.values():
            await rate(cycle, 3 * _AT_ONCE)
        found: dict[str, Any] = {name: {"ms": [], "per_second": []} for name in servers}
        for _ in range(_ROUNDS):
            for name, cycle in servers.items():
                found[name]["ms"].append(round(await latency(cycle), 1))
                # Idle executors and connections have been let go during the others' turns.
                await rate(cycle, 2 * _AT_ONCE)
                found[name]["per_second"].append(round(await rate(cycle), 1))
        await rate(servers["interlock"], 2 * _AT_ONCE)
        before = cpu_seconds(console)
        await rate(servers["interlock"])
        spent = {name: after - before[name] for name, after in cpu_seconds(console).items()}
    for measure in ("ms", "per_second"):
        pairs = zip(found["interlock"][measure], found["aegra"][measure], strict=True)
        found[f"{measure}_to_aegra"] = round(statistics.median(a / b for a, b in pairs), 2)
    found["cpu_ms_per_cycle"] = {k: round(1000 * v / _TOGETHER, 1) for k, v in spent.items()}
    return found


def measure(console: Console, folder: Path) -> dict[str, Any]:
    with peers.postgres(folder / "peers") as database_url, peers.aegra(folder) as url:
        return asyncio.run(_rounds(console, url, database_url))
