import asyncio

from langgraph_sdk import get_client

from interlock.graphs.lending import SEATS


def test_more_runs_than_connections_go_at_once_and_their_clients_hold_none(console, bench):
    count, plan = SEATS + 4, bench.plan(bench.call("hold"))

    async def wait_for_all():
        async with get_client(url=f"{console.url}/langgraph", api_key=console.tokens["ana"]) as sdk:
            waits = asyncio.gather(*(sdk.runs.wait(None, "open", input=plan) for _ in range(count)))
            assert len(set(await asyncio.to_thread(bench.pids, count))) == count
            assert console.api("GET", "runs")["items"]
            bench.touch("release")
            return await waits

    results = [state["messages"][-2]["content"] for state in asyncio.run(wait_for_all())]
    assert results == ["released"] * count
    assert bench.read() == ["held"] * count
