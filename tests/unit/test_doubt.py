"""Real clients meet a loopback server that misbehaves, and their errors are classified."""

import asyncio
import http.client
import socket
import threading
import urllib.request

import aiohttp
import httpx
import pytest
import requests
import urllib3
from botocore import exceptions as boto
from botocore.awsrequest import AWSRequest
from botocore.httpsession import URLLib3Session

from interlock import OutcomeUnknown
from interlock.protocol.doubt import is_in_doubt

WAIT = 0.3


def with_aiohttp(url):
    async def post():
        timeout = aiohttp.ClientTimeout(sock_read=WAIT)
        async with aiohttp.ClientSession(timeout=timeout) as session, session.post(url) as answer:
            await answer.read()

    asyncio.run(post())


def with_async_httpx(url):
    async def post():
        async with httpx.AsyncClient(timeout=WAIT, trust_env=False) as client:
            await client.post(url)

    asyncio.run(post())


def with_urllib(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, b"", WAIT) as answer:
        answer.read()


def with_requests(url):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, timeout=WAIT)


CLIENTS = {
    "urllib": with_urllib,
    "httpx": lambda url: httpx.post(url, timeout=WAIT, trust_env=False),
    "async httpx": with_async_httpx,
    "requests": with_requests,
    "urllib3": lambda url: urllib3.PoolManager().request("PUT", url, timeout=WAIT, retries=0),
    "aiohttp": with_aiohttp,
    "botocore": lambda url: URLLib3Session(timeout=WAIT).send(AWSRequest("POST", url).prepare()),
}


@pytest.fixture
def url(behaviour):
    done = threading.Event()

    def misbehave():
        with server.accept()[0] as connection:
            connection.recv(65536)
            if behaviour == "cuts its answer short":
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nhalf")
            if behaviour == "stays silent":
                done.wait()

    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if behaviour != "refuses":
            server.listen()
            threading.Thread(target=misbehave, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}/"
        done.set()


def wrappings(error):
    cause, context = RuntimeError("wrapped"), ValueError("while handling")
    cause.__cause__, context.__context__ = error, error
    return [error, cause, context, KeyError(error), ExceptionGroup("", [ValueError(), error])]


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    "behaviour", ["refuses", "stays silent", "hangs up", "cuts its answer short"]
)
def test_only_a_request_that_was_sent_is_in_doubt(client, behaviour, url):
    with pytest.raises(Exception, match=r"|") as raised:
        CLIENTS[client](url)
    assert {is_in_doubt(error) for error in wrappings(raised.value)} == {behaviour != "refuses"}


def caused(error, *causes):
    for outer, inner in zip((error, *causes), causes, strict=False):
        outer.__context__ = inner
    return error


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ValueError("timeout"), False),
        (OutcomeUnknown(), True),
        (http.client.RemoteDisconnected(), True),
        (requests.ConnectionError("no reason given"), True),
        (caused(httpx.ConnectTimeout(""), TimeoutError()), False),
        (
            caused(
                requests.ConnectTimeout(), urllib3.exceptions.ConnectTimeoutError(), TimeoutError()
            ),
            False,
        ),
        (caused(aiohttp.ConnectionTimeoutError(), TimeoutError()), False),
        (caused(boto.ConnectTimeoutError(endpoint_url=""), TimeoutError()), False),
        (caused(httpx.ConnectError(""), ConnectionRefusedError(), httpx.ReadTimeout("")), True),
        (caused(httpx.ConnectError(""), ConnectionRefusedError(), TimeoutError()), True),
        (caused(ConnectionRefusedError(), TimeoutError()), True),
    ],
    ids=repr,
)
def test_a_failure_to_connect_excuses_its_own_timeout_and_no_earlier_one(error, expected):
    assert is_in_doubt(error) == expected
