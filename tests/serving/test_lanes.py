"""Control goes on while the test holds a lock that everything else in the web process waits for."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import psycopg
import pytest

from interlock.serving import control
from tests.support.console import PASSWORD, eventually, sdk_of

SHARED_THREADS, SHARED_CONNECTIONS = 6, 12


def post(browser, path, **fields):
    [token] = [cookie.value for cookie in browser.cookies.jar if "csrf" in cookie.name]
    answer = browser.post(path, data=fields | {"csrfmiddlewaretoken": token})
    assert answer.status_code < 400, answer.text
    return answer


@contextmanager
def signed_in(console):
    with httpx.Client(base_url=console.url, trust_env=False, timeout=60) as browser:
        browser.get("/accounts/login/")
        assert post(browser, "/accounts/login/", login="ana", password=PASSWORD).is_redirect
        yield browser


def waiting_for(console, holder):
    query = "SELECT count(*) FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
    return console.sql(query, holder.info.backend_pid)[0][0]


@contextmanager
def blocked_reads(console, browser):
    """Every shared thread and connection is taken by a read, and more reads wait for them."""
    search = {"headers": {"x-api-key": console.tokens["ana"]}, "json": {}}
    # Only the worker's scheduler reads this table too.
    with ThreadPoolExecutor(30) as clients, psycopg.connect(console.database_url) as holder:
        holder.execute("LOCK TABLE interlock_schedule")
        eventually(lambda: waiting_for(console, holder) == 1)
        reads = [
            clients.submit(console.http.post, "/langgraph/runs/crons/search", **search)
            for _ in range(2 * SHARED_THREADS)
        ]
        eventually(lambda: waiting_for(console, holder) == 1 + SHARED_THREADS)
        for _ in range(SHARED_CONNECTIONS - SHARED_THREADS):
            reads.append(clients.submit(browser.get, "/schedules"))
        eventually(lambda: waiting_for(console, holder) == 1 + SHARED_CONNECTIONS)
        yield
        assert not any(read.done() for read in reads)
    assert {read.result().status_code for read in reads} == {200}


@pytest.fixture(scope="module")
def cookies():
    return httpx.Cookies()


@pytest.fixture
def browser(console, cookies):
    if not cookies:
        with signed_in(console) as first:
            cookies.update(first.cookies)
    with httpx.Client(base_url=console.url, trust_env=False, timeout=60, cookies=cookies) as made:
        yield made


@pytest.fixture
def runs(console, bench):
    """Two that wait for a decision, and two that are running."""
    gated = [
        console.start("per_call", bench.plan(bench.call("transfer", amount=n))) for n in (1, 2)
    ]
    running = [console.start("open", bench.plan(bench.call("hold"))) for _ in range(2)]
    bench.pids(2)
    for run in gated:
        run.review = run.card()["id"]
    yield gated, running
    console.api("POST", "stops/release", json={"agent": "talker"})


def assert_carried_out(bench, gated, running):
    assert [run.ending() for run in gated + running] == ["succeeded"] * 2 + ["cancelled"] * 2
    assert sorted(bench.read()) == ["held", "held", "moved 1", "moved 2"]


def test_pages_keep_control_while_reads_are_blocked(console, browser, bench, runs):
    gated, running = runs
    with blocked_reads(console, browser):
        post(browser, f"/runs/{running[0].id}/cancel")
        post(browser, "/runs/bulk", chosen=running[1].id, confirmed="yes")
        post(browser, f"/reviews/{gated[0].review}/decision", type="approve")
        post(browser, "/reviews/bulk", chosen=gated[1].review, type="approve", confirmed="yes")
        assert browser.get("/stop").status_code == 200
        post(browser, "/stop", agent="talker")
        assert console.sql("SELECT agent FROM interlock_stop") == [("talker",)]
        post(browser, "/stop/release", agent="talker")
    assert_carried_out(bench, gated, running)


def test_the_api_keeps_control_while_reads_are_blocked(console, browser, bench, runs):
    gated, running = runs
    with blocked_reads(console, browser):
        running[0].cancel()
        console.api("POST", "cancels", json={"run_ids": [running[1].id]})
        console.decide({"id": gated[0].review}, "approve")
        console.api("POST", "decisions", json={"review_ids": [gated[1].review], "type": "approve"})
        assert console.api("POST", "stops", json={"agent": "talker"})["items"]
        assert not console.api("POST", "stops/release", json={"agent": "talker"})["items"]
    assert_carried_out(bench, gated, running)


def test_langgraphs_api_keeps_control_while_reads_are_blocked(console, browser, bench, runs):
    gated, running = runs
    with sdk_of(console, "ana") as sdk:
        asked = [sdk.threads.get_state(run.thread_id)["interrupts"][0]["id"] for run in gated]
        with blocked_reads(console, browser):
            for run in running:
                sdk.runs.cancel(run.thread_id, run.id, wait=True)
            query = "SELECT stop_confirmed FROM interlock_run WHERE id = ANY(%s::uuid[])"
            assert console.sql(query, [run.id for run in running]) == [(True,), (True,)]
            for run, id in zip(gated, asked, strict=True):
                answer = {id: {"type": "approve"}}
                sdk.runs.create(run.thread_id, "per_call", command={"resume": answer})
    assert_carried_out(bench, gated, running)


def test_health_checks_and_signing_in_do_not_wait_for_reads(console, browser):
    with blocked_reads(console, browser):
        assert console.http.get("/healthz").status_code == 200
        assert console.http.get("/readyz").json()["database"]
        with signed_in(console) as another:
            assert another.get("/stop").status_code == 200


def test_retries_of_a_cancel_that_waits_take_one_place_in_its_lane(console, bench):
    stuck, other = (
        console.start("per_call", bench.plan(bench.call("transfer", amount=1))) for _ in range(2)
    )
    stuck.card(), other.card()
    with psycopg.connect(console.database_url) as holder:
        holder.execute("SELECT FROM interlock_run WHERE id = %s FOR UPDATE", [stuck.id])
        for _ in range(2 * control.CANCELS.connections):
            with suppress(httpx.TimeoutException):
                console.api("POST", f"runs/{stuck.id}/cancel", json={}, timeout=0.1)
        eventually(lambda: waiting_for(console, holder))
        assert other.cancel()["status"] == "cancelled"
        locked_out = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        assert console.sql(locked_out) == [(1,)]
    assert stuck.ending() == "cancelled"
