import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from interlock.client import Client
from tests.support.consoles import project
from tests.support.outside_callers import Desk, add_service


@pytest.fixture
def console(served):
    return served


@pytest.fixture
def served(consoles):
    """Its project has rules, and no graphs."""
    config = project("client_project").with_name("interlock.toml")
    return consoles.shared("served", config, lambda console: add_service(console, "billing"))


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
