"""Clients that do not read cost little, are dropped, and lose nothing by that."""

import errno
import os
import random
import socket
import sys
from contextlib import ExitStack, suppress

import httpx
import pytest
from twisted.internet.protocol import Protocol
from twisted.internet.testing import MemoryReactorClock

from interlock.serving import outflow
from tests.support import deaf_clients
from tests.support.console import PASSWORD, Run, eventually, sdk_of
from tests.support.consoles import project
from tests.support.sockets import cookie_of, post
from tests.support.sockets import socket as page_socket

KB = 1024


@pytest.fixture
def console(consoles):
    return consoles.shared("impatient", project("bulky_project"), INTERLOCK_SEND_SECONDS="2")


@pytest.fixture
def sdk(console):
    with sdk_of(console, "ana") as client:
        yield client


def said(*words):
    return {"messages": [{"role": "user", "content": " ".join(map(str, words))}]}


def finished(sdk, *words):
    run = sdk.runs.create(None, "bulky", input=said(*words), stream_mode=["values", "updates"])
    sdk.runs.join(run["thread_id"], run["run_id"])
    return run


def is_dropped(console, client):
    web = console.part("web")
    return eventually(lambda: not deaf_clients.still_served(web, [client]))


def test_the_sdk_misses_no_event_when_it_is_dropped(console, sdk):
    run, web = finished(sdk, *[200_000] * 10), console.part("web")
    whole = list(sdk.runs.join_stream(run["thread_id"], run["run_id"]))
    assert [event.event for event in whole].count("values") == 22
    with sdk_of(console, "ana") as slow:
        answers, got = [], []
        slow.http.client.event_hooks["response"].append(answers.append)
        for event in slow.runs.join_stream(run["thread_id"], run["run_id"]):
            got.append(event)
            if len(got) == 3:
                is_dropped(
                    console, answers[0].extensions["network_stream"].get_extra_info("socket")
                )
    assert (got == whole, len(answers)) == (True, 2)
    assert not deaf_clients.kept_on_disk(web)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_stream_is_read_from_the_database_no_faster_than_its_client_takes_it(console, sdk):
    run, web = finished(sdk, *[20_000] * 30), console.part("web")
    with deaf_clients.stream(console, run) as client:
        assert len(deaf_clients.answer_to(client).read()) > 15_000 * KB
    with deaf_clients.stream(console, run) as client:
        assert deaf_clients.status_of(client) == 200
        sizes = []
        while deaf_clients.still_served(web, [client]):
            sizes += deaf_clients.kept_on_disk(web)
    assert 0 < max(sizes) < 1_000 * KB


def test_a_client_that_asked_for_a_cancel_on_leaving_is_not_dropped(console, sdk, bench):
    input = said(2_000_000, bench.folder / "release")
    made = sdk.runs.create(None, "bulky", input=input, stream_mode=["values"])
    run = Run(console, made["run_id"], None)
    with deaf_clients.stream(console, made, "cancel_on_disconnect=true") as spared:
        run.awaits(lambda: len(run.effects()) == 2)
        for _ in range(2):
            with deaf_clients.stream(console, made) as other:
                assert deaf_clients.status_of(other) == 200
                is_dropped(console, other)
        assert deaf_clients.still_served(console.part("web"), [spared])
        assert run["status"] == "running"
    assert run.ending() == "cancelled"


def test_a_page_that_does_not_read_is_dropped_and_holds_up_no_other(console, sdk):
    query = f"page=run&run={finished(sdk, *[9_000] * 50)['run_id']}"
    with httpx.Client(base_url=console.url, trust_env=False) as session:
        post(session, "/accounts/login/", login="ana", password=PASSWORD)
        cookie = cookie_of(session)
        with deaf_clients.page_socket(console, cookie, query) as client:
            assert deaf_clients.status_of(client) == 101
            with page_socket(console, session, query) as beside:
                assert beside.recv(20).count("Result of fetch") > 30
            is_dropped(console, client)
        with page_socket(console, session, query) as again:
            assert "All done." in again.recv(20)
    assert "Traceback" not in console.log


def test_downloads_that_nobody_reads_are_dropped_and_one_beside_them_is_whole(console, sdk):
    run, web = finished(sdk, 1_000_000), console.part("web")
    [(message,)] = console.sql(
        "SELECT id FROM interlock_message WHERE run_id = %s AND role = 'tool'", run["run_id"]
    )
    with httpx.Client(base_url=console.url, trust_env=False) as session, ExitStack() as stack:
        post(session, "/accounts/login/", login="ana", password=PASSWORD)
        cookie = cookie_of(session)
        path, clients = f"/runs/{run['run_id']}/messages/{message}", []
        for _ in range(15):
            clients.append(stack.enter_context(deaf_clients.ask(console, path, {"Cookie": cookie})))
        assert {deaf_clients.status_of(client) for client in clients} == {200}
        assert len(session.get(path).text) == 1_000_000
        eventually(lambda: not deaf_clients.still_served(web, clients))


class Wire:
    """A connection without an event loop, its client, and a clock that moves when it is told to."""

    def __init__(self, server, client):
        self.clock, self.client, self.received = MemoryReactorClock(), client, bytearray()
        self.connection = outflow.Connection(server, Protocol(), ("", 0), None, 0, self.clock)

    def flow(self, reading=0):
        self.clock.advance(0)
        self.connection.doWrite()
        with suppress(BlockingIOError):
            self.received += self.client.recv(reading, socket.MSG_DONTWAIT)

    def drain(self):
        for _ in range(1_000):
            self.flow(64 * KB)
        assert self.connection.is_empty.is_set()
        return self.received


@pytest.fixture
def wire():
    server, client = socket.socketpair()
    with server, client:
        yield Wire(server, client)


@pytest.mark.parametrize("room", [None, 0, 500 * KB])
def test_bytes_keep_their_order_also_when_the_disk_fills(wire, monkeypatch, room):
    def pwrite(file, data, offset, write=os.pwrite):
        if room is not None and offset >= room:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(file, data[: 50 * KB], offset)

    monkeypatch.setattr(os, "pwrite", pwrite)
    chance = random.Random(1)
    parts = [chance.randbytes(chance.choice([1, 5 * KB, 300 * KB])) for _ in range(60)]
    for part in parts:
        wire.connection.write(part)
        wire.flow(chance.choice([0, 100 * KB]))
        held = len(wire.connection.dataBuffer) + wire.connection._tempDataLen
        held += len(wire.connection._backlog.unsaved)
        assert room is not None or held <= 256 * KB
    assert wire.drain() == b"".join(parts)


def test_a_connection_closes_only_after_its_last_byte(wire):
    wire.connection.write(bytes(3_000 * KB))
    wire.connection.loseConnection()
    while wire.connection.doWrite() is None:
        wire.received += wire.client.recv(1_000 * KB)
    wire.connection.socket.shutdown(socket.SHUT_WR)
    with wire.client.makefile("rb") as rest:
        assert len(wire.received + rest.read()) == 3_000 * KB


def test_only_a_client_that_leaves_something_unread_for_too_long_is_dropped(wire):
    wire.connection.write(b"hello")
    wire.drain()
    wire.clock.advance(1_000)
    wire.connection.write(bytes(5_000 * KB))
    for _ in range(10):
        wire.clock.advance(29)
        wire.flow(1_000 * KB)
    assert wire.connection.connected
    wire.clock.advance(30)
    assert (wire.connection.connected, wire.connection.is_empty.is_set()) == (False, True)


def test_a_python_without_a_name_for_the_kernels_limit_still_sets_it(monkeypatch):
    monkeypatch.delattr(socket, "TCP_NOTSENT_LOWAT", raising=False)
    with socket.socket() as accepted:
        address = "127.0.0.1", 0
        outflow.Connection(accepted, Protocol(), address, None, 1, MemoryReactorClock())
        assert accepted.getsockopt(socket.IPPROTO_TCP, 25) == 128 * 1024
