"""Real clients meet a loopback server that misbehaves, and their errors are classified."""

import asyncio
import http.client
import json
import socket
import subprocess
import threading
import urllib.request

import aiohttp
import httpx
import jsonschema
import pydantic
import pytest
import requests
import urllib3
from asyncpg.pgproto import pgproto
from botocore import exceptions as boto
from botocore.awsrequest import AWSRequest
from botocore.httpsession import URLLib3Session
from langchain_core.tools import StructuredTool, ToolException, tool

from interlock import OutcomeUnknown
from interlock.protocol.error_classes import Evidence, evidence

WAIT = 0.3
FAILED, IN_DOUBT, UNRECOGNISED = Evidence


def is_in_doubt(error):
    return evidence(error) == IN_DOUBT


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
    assert evidence(raised.value) == (FAILED if behaviour == "refuses" else IN_DOUBT)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_name_that_is_not_found_is_a_failure(client, monkeypatch):
    def not_found(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", not_found)
    with pytest.raises(Exception, match=r"|") as raised:
        CLIENTS[client]("http://localhost:9/")
    assert evidence(raised.value) == FAILED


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


class VendorError(Exception):
    pass


def throw(error, cause=None):
    raise error from cause


def refuse_after(first, then):
    try:
        first()
    except Exception:
        raise then  # noqa: B904


def refused():
    throw(ConnectionRefusedError())


BODIES = {
    "refuses its input": (lambda: throw(ValueError("too much")), FAILED),
    "refuses a type": (lambda: throw(TypeError("not a number")), FAILED),
    "words its own error": (lambda: throw(ToolException("no"), VendorError()), FAILED),
    "explains a lookup": (lambda: refuse_after(lambda: {}["id"], ValueError("no id")), FAILED),
    "pydantic": (lambda: pydantic.TypeAdapter(int).validate_python("x"), FAILED),
    "jsonschema": (lambda: jsonschema.validate(1, {"type": "string"}), FAILED),
    "wraps a refusal": (lambda: throw(VendorError(), ConnectionRefusedError()), FAILED),
    "only refusals": (lambda: throw(ExceptionGroup("", [ConnectionRefusedError()])), FAILED),
    "words a timeout": (lambda: throw(ToolException("no"), TimeoutError()), IN_DOUBT),
    "a shell timeout": (lambda: subprocess.run(["sleep", "9"], timeout=0.01), IN_DOUBT),
    "a vendor's": (lambda: throw(VendorError()), UNRECOGNISED),
    "runtime": (lambda: throw(RuntimeError()), UNRECOGNISED),
    "a reply without the key": (lambda: {}["id"], UNRECOGNISED),
    "a reply that is not JSON": (lambda: json.loads("<html>"), UNRECOGNISED),
    "a reply that is not a number": (lambda: int("<html>"), UNRECOGNISED),
    "a reply that is null": (lambda: json.loads("null")["id"], UNRECOGNISED),
    "a library's ValueError": (lambda: urllib.request.Request("<html>"), UNRECOGNISED),
    "Cython's ValueError": (lambda: pgproto.UUID("<html>"), UNRECOGNISED),
    "explains a reply": (lambda: refuse_after(lambda: json.loads(""), ValueError()), UNRECOGNISED),
    "wraps a parser's error": (lambda: throw(VendorError(), ValueError()), UNRECOGNISED),
    "a fallback's": (lambda: refuse_after(refused, VendorError()), UNRECOGNISED),
    "one of a group": (
        lambda: throw(ExceptionGroup("", [ConnectionRefusedError(), VendorError()])),
        UNRECOGNISED,
    ),
}


@pytest.mark.parametrize("case", BODIES)
def test_a_failure_needs_proof(case):
    body, expected = BODIES[case]
    with pytest.raises(Exception, match=r"|") as raised:
        tool("t", description="d")(body).invoke({})
    assert evidence(raised.value) == expected


def error_of(broken):
    """With the traceback that the guard would get, which starts at the tool's `run`."""
    with pytest.raises(Exception, match=r"|") as raised:
        broken.invoke({})
    return raised.value.with_traceback(raised.tb.tb_next)


def test_arguments_that_miss_the_signature_fail_and_a_wrong_result_proves_nothing():
    unchecked = StructuredTool(name="t", args_schema={"properties": {}}, func=lambda needed: 1)
    no_pair = tool("t", description="d", response_format="content_and_artifact")(lambda: 1)
    assert [evidence(error_of(each)) for each in (unchecked, no_pair)] == [FAILED, UNRECOGNISED]
