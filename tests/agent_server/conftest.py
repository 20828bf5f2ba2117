from contextlib import ExitStack

import pytest

from tests.support.console import sdk_of


@pytest.fixture
def sdk_as(console):
    with ExitStack() as stack:
        yield lambda who: stack.enter_context(sdk_of(console, who))


@pytest.fixture
def sdk(sdk_as):
    return sdk_as("ana")


@pytest.fixture
def thread(sdk):
    return sdk.threads.create()["thread_id"]


@pytest.fixture
def payment(bench):
    return bench.plan(bench.call("transfer", amount=5))
