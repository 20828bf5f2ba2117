import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from interlock.client import Client
from tests.support.outside_callers import Desk


@pytest.fixture
def console(gated):
    return gated


@pytest.fixture
def thread():
    return uuid.uuid4().hex


@pytest.fixture
def connect(console, thread):
    def connect(url=console.url, **options):
        # The timeout only ends a test that has already failed.
        options = {"thread": thread, "timeout": 60} | options
        return Client(url, console.tokens["billing"], **options)

    return connect


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def desk(console, thread):
    return Desk(console, thread)


@pytest.fixture
def later():
    """Calls a function in another thread, and gives its future."""
    with ThreadPoolExecutor(8) as pool:
        yield pool.submit
