"""`interlock up`, with its data folder on a disk that fills up."""

import os
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.support.console import PASSWORD, Console, eventually, is_running
from tests.support.small_disk import SmallDisk
from tests.support.sockets import post


@pytest.fixture(scope="module")
def own(consoles):
    console = consoles.own("disk")
    with SmallDisk(console.folder / "data") as console.disk:
        console.program = [*console.disk.inside, *console.program]
        with console:
            yield console


@pytest.fixture
def console(own):
    own.wait_until_ready()
    yield own
    own.disk.make_room()
    own.wait_until_ready()
    assert own.command("audit", "verify").returncode == 0


def readiness(console):
    answer = console.http.get("/readyz")
    return answer.status_code, answer.json()["disk"]


def fill_but_for_the_log(console):
    """Postgres first begins a new file of its log, so that it stays up."""
    console.sql("SELECT pg_switch_wal()")
    console.sql("CHECKPOINT")
    console.disk.fill()


def large():
    """More than the free space in any table's pages, and not to be compressed."""
    return os.urandom(100_000).hex()


def test_a_full_disk_is_named_and_no_tool_starts_that_cannot_be_recorded(console, bench):
    post(console.http, "/accounts/login/", login="ana", password=PASSWORD)
    waiting = console.start("batched", bench.plan(bench.call("transfer", amount=1)))
    card = waiting.card()
    turns = bench.call("hold"), bench.call("transfer", amount=2, memo=large())
    running = console.start("open", bench.plan(*turns))
    bench.pids()
    fill_but_for_the_log(console)
    eventually(lambda: readiness(console) == (503, False))
    refused = console.start("open", {"messages": [["user", large()]]}, status=503)
    assert refused["detail"].startswith("The disk is full")
    assert "The disk is full" in console.http.get("/runs").text

    bench.touch("release")
    eventually(lambda: f"Run {running.id} met a fault" in console.log)

    console.disk.make_room()
    console.wait_until_ready()
    assert (running.ending(), "No space left" in running["error"]) == ("failed", True)
    console.decide(card, "approve")
    assert waiting.results() == ["moved 1"]
    assert bench.read() == ["held", "moved 1"]
    assert "The disk is full" not in console.http.get("/runs").text


def test_a_web_notices_the_full_disk_of_a_postgres_that_is_elsewhere(console, tmp_path):
    """This web is outside the mount namespace, so all its own folders have room."""
    sockets = Path(conninfo_to_dict(console.database_url)["host"]).parent
    elsewhere = Console(
        tmp_path,
        INTERLOCK_DATABASE_URL=console.database_url,
        INTERLOCK_REDIS_URL=f"unix://{sockets}/redis.sock",
        INTERLOCK_SECRET_KEY=os.urandom(32).hex(),
    )
    elsewhere.process = elsewhere.spawn("web", "--port", str(elsewhere.port))
    try:
        elsewhere.wait_until_ready()
        fill_but_for_the_log(console)
        eventually(lambda: readiness(elsewhere) == (503, False))
        console.disk.make_room()
        eventually(lambda: readiness(elsewhere) == (200, True))
    finally:
        elsewhere.__exit__()


def test_a_read_only_database_is_named_and_waited_out(console, bench):
    """As some hosts make it when its disk is nearly full."""

    def set_read_only(value):
        console.sql(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        console.sql("SELECT pg_reload_conf()")

    run = console.start("open", bench.plan(bench.call("hold")))
    bench.pids()
    set_read_only("on")
    try:
        eventually(lambda: not console.http.get("/readyz").json()["database"])
        refused = console.start("open", bench.plan(), status=503)
        assert refused["detail"].startswith("The database is read-only")
        bench.touch("release")
        eventually(lambda: "in a read-only transaction" in console.log)
    finally:
        set_read_only("off")
    assert (run.results(), bench.read()) == (["released"], ["held"])


def test_a_postgres_that_stops_for_want_of_room_comes_back_with_all_it_had(console, bench):
    run = console.start("batched", bench.plan(bench.call("transfer", amount=1)))
    card, postgres = run.card(), console.part("postgres")
    console.disk.fill()

    def has_stopped():
        """Sooner or later its log needs a new file."""
        try:
            console.sql("SELECT pg_logical_emit_message(true, '', repeat('x', 20000000))")
        except psycopg.OperationalError:
            return True

    eventually(has_stopped)
    eventually(lambda: not is_running(postgres.pid))
    assert readiness(console) == (503, False)
    refused = console.decide(card, "approve", status=503)
    assert (refused["detail"].startswith("The disk is full"), bench.read()) == (True, [])

    console.disk.make_room()
    console.wait_until_ready()
    console.decide(card, "approve")
    assert run.results() == bench.read() == ["moved 1"]
