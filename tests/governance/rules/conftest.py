import pytest


@pytest.fixture
def console(ruled):
    return ruled


@pytest.fixture
def pay(console, bench):
    def start(agent, amount, tool="transfer", who="otto", **more):
        return console.start(agent, bench.plan(bench.call(tool, amount=amount, **more)), who=who)

    return start
