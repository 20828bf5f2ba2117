"""What a long conversation costs: bytes stored, and processor time for each step."""

import asyncio
import itertools
import os
import statistics
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.speed import growing_agent
from benchmarks.speed.common import by_part, said
from tests.support.console import Console, sdk_of

_RESULT_BYTES = 1000
_MB = 1_000_000
# A step is one reply and its call. Each figure is the median of ten steps of every run.
_EARLY, _LATE, _RUNS = slice(10, 20), slice(190, 200), 7


def _converse(console: Console, turns: list[str]) -> None:
    """As a chat client does: it streams the whole state, and each message."""
    with sdk_of(console, "ana") as sdk:
        thread = sdk.threads.create()["thread_id"]
        for turn in turns:
            modes = ["values", "messages-tuple"]
            for event in sdk.runs.stream(thread, "growing", input=said(turn), stream_mode=modes):
                assert event.event != "error", event.data


def _stored_by(console: Console, work: Callable[[], None], times: int) -> float:
    def size() -> int:
        console.sql("VACUUM FULL")
        [(total,)] = console.sql(
            "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"
        )
        return int(total)

    before = size()
    for _ in range(times):
        work()
    return (size() - before) / times


def storage(console: Console, folder: Path) -> dict[str, Any]:
    def megabytes(*turns: tuple[int, int], times: int = 1) -> float:
        texts = [f"{calls} {size} {os.devnull} 0" for calls, size in turns]
        return _stored_by(console, lambda: _converse(console, texts), times) / _MB

    one_call = 1, _RESULT_BYTES
    megabytes(one_call, times=10)
    # The small cases run ten times, since tables grow by whole pages.
    calls = megabytes((20, _RESULT_BYTES), times=10), megabytes((200, _RESULT_BYTES))
    turns = megabytes(*[one_call] * 10, times=10), megabytes(*[one_call] * 100)
    return {
        "mb_for_20_and_200_calls": [round(each, 2) for each in calls],
        "calls_ratio": round(calls[1] / calls[0], 1),
        "mb_for_10_and_100_turns": [round(each, 2) for each in turns],
        "turns_ratio": round(turns[1] / turns[0], 1),
        "mb_for_a_20_mb_result_and_one_more_turn": round(megabytes((1, 20 * _MB), one_call), 1),
    }


async def _alone(turn: str) -> None:
    """LangGraph with the same stream modes, and a checkpointer that only serialises."""
    graph = growing_agent.graph.copy({"checkpointer": InMemorySaver()})
    config: Any = {"configurable": {"thread_id": "alone"}, "recursion_limit": 1000}
    modes: Any = ["values", "updates", "checkpoints", "messages"]
    input: Any = said(turn)
    async for _ in graph.astream(
        input, config, stream_mode=modes, subgraphs=True, durability="sync"
    ):
        pass


def _steps(log: Path, column: int) -> list[float]:
    clock = [float(line.split()[column]) for line in log.read_text().splitlines()]
    return [1000 * (after - before) for before, after in itertools.pairwise(clock)]


def steps(console: Console, folder: Path) -> dict[str, Any]:
    [worker] = by_part(console)["worker"]
    runs: dict[str, list[list[float]]] = {"executor": [], "worker": [], "langgraph_alone": []}
    for _ in range(_RUNS):
        served, alone = folder / uuid.uuid4().hex, folder / uuid.uuid4().hex
        with sdk_of(console, "ana") as sdk:
            sdk.runs.wait(None, "growing", input=said(f"200 {_RESULT_BYTES} {served} {worker.pid}"))
        asyncio.run(_alone(f"200 {_RESULT_BYTES} {alone} 0"))
        runs["executor"].append(_steps(served, 0))
        runs["worker"].append(_steps(served, 1))
        runs["langgraph_alone"].append(_steps(alone, 0))
    found = {
        name: [statistics.median(ms for run in own for ms in run[at]) for at in (_EARLY, _LATE)]
        for name, own in runs.items()
    }
    found["interlock"] = [
        ours + more - alone for ours, more, alone in zip(*found.values(), strict=True)
    ]
    return {
        name: {
            "step_20_ms": round(early, 1),
            "step_200_ms": round(late, 1),
            "ratio": round(late / early, 2),
        }
        for name, (early, late) in found.items()
    }
