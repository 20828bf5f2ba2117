import asyncio

from langgraph_sdk import get_client

from interlock.runtime.langgraph.persistence.connection_slots import SLOTS


def test_more_runs_than_connections_go_at_once_and_their_clients_hold_none(console, bench):
    count, input = SLOTS + 4, {"messages": [{"role": "user", "content": str(bench.folder)}]}

    async def wait_for_all():
        async with get_client(url=f"{console.url}/langgraph", api_key=console.tokens["ana"]) as sdk:
            waits = asyncio.gather(
                *(sdk.runs.wait(None, "blocking", input=input) for _ in range(count))
            )
            assert len(set(await asyncio.to_thread(bench.pids, count))) == count
            assert console.api("GET", "runs")["items"]
            bench.touch("release")
            return await waits

    said = [state["messages"][-1]["content"] for state in asyncio.run(wait_for_all())]
    assert said == ["Hello"] * count
