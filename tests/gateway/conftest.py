import pytest

from tests.support import gateway


@pytest.fixture
def console(gated):
    return gated


@pytest.fixture
def agent(console):
    return gateway.Agent(console)
