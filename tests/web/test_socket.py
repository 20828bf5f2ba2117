import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.console import PASSWORD
from tests.support.sockets import post, socket


@pytest.fixture
def session(console):
    with httpx.Client(base_url=console.url, trust_env=False) as client:
        yield client


def until_closed(connection):
    """The closing code, and what came before it."""
    pushed = []
    try:
        while True:
            pushed.append(connection.recv(20))
    except ConnectionClosed as closed:
        return closed.rcvd.code, pushed


def test_a_stranger_is_sent_nothing(console, session):
    with socket(console, session) as connection:
        assert until_closed(connection) == (4401, [])


@pytest.mark.parametrize("origin", ["http://other.invalid", "http://127.0.0.1:1", "null"])
def test_another_origin_is_refused(console, session, origin):
    post(session, "/accounts/login/", login="rosa", password=PASSWORD)
    with pytest.raises(InvalidStatus, match="403"), socket(console, session, origin=origin):
        pass


def test_signing_out_closes_it(console, session):
    post(session, "/accounts/login/", login="rosa", password=PASSWORD)
    with socket(console, session) as connection:
        connection.recv(20)
        post(session, "/accounts/logout/")
        assert until_closed(connection)[0] == 4401


def test_losing_the_role_closes_it(console, session):
    console.command("user", "add", "temp", "--role", "reviewer", "--password-stdin", stdin=PASSWORD)
    post(session, "/accounts/login/", login="temp", password=PASSWORD)
    with socket(console, session) as connection:
        connection.recv(20)
        assert console.command("user", "set", "temp", "--role", "requester").returncode == 0
        assert until_closed(connection)[0] == 4403


def test_a_requester_is_pushed_only_their_own(console, session, bench):
    post(session, "/accounts/login/", login="quinn", password=PASSWORD)
    with socket(console, session) as connection:
        theirs = console.start("open", bench.plan(bench.call("book")))
        hidden = theirs.card()["id"]
        own = console.start("open", bench.plan(bench.call("book")), who="quinn")
        wanted = own.card()["id"]
        while wanted not in (pushed := connection.recv(20)):
            assert hidden not in pushed
        assert hidden not in pushed
    with socket(console, session, f"page=run&run={theirs.id}") as connection:
        assert until_closed(connection) == (4403, [])
    theirs.cancel()
    own.cancel()
