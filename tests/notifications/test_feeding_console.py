"""The feed and the traces of a real `interlock up`, at real receivers."""

import dataclasses
import json
import shutil
import sysconfig
import venv
from pathlib import Path
from uuid import UUID

import psycopg
import pytest
from psycopg.rows import dict_row

from interlock.protocol.chain import Header
from tests.support import feeds, receivers
from tests.support.console import eventually, kill
from tests.support.feeds import numbers
from tests.support.otlp import attributes_of, spans_in


@pytest.fixture(scope="module")
def web():
    with receivers.Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def own(consoles, web):
    with feeds.console_for(consoles, web) as up:
        yield up


@pytest.fixture
def console(own, web):
    yield own
    web.answers.clear()


def caught_up(console):
    """Waits until the receiver has confirmed every entry so far, and returns the last number."""
    [(head,)] = console.sql("SELECT max(seq) FROM interlock_auditentry")
    query = "SELECT 1 FROM interlock_feed WHERE name = 'archive' AND seq >= %s"
    eventually(lambda: console.sql(query, head), 90)
    return head


def make_due(console):
    """A try that a stop or a kill has cut short would keep its claim for a minute."""
    console.sql("UPDATE interlock_feed SET due_at = now()")


def trace_of(web, run):
    """By name, once the run's own span is there, which is the last."""

    def look():
        spans = [s for s in spans_in(web.at("otlp")) if s.trace_id == UUID(run.id).bytes]
        return any(not s.parent_span_id for s in spans) and {s.name: s for s in spans}

    return eventually(look, 90)


def test_an_approval_is_a_trace_without_its_content_and_two_events(console, bench, web):
    run = console.start("gated", bench.plan(bench.call("transfer", amount=7, memo="private-1")))
    card = run.card()
    run.decide("edit", args=card["args"] | {"memo": "private-2"})
    assert run.ending() == "succeeded"
    trace = trace_of(web, run)
    names = ["review transfer", "execute_tool transfer", "invoke_agent gated"]
    assert list(trace) == names
    review, call, root = trace.values()
    assert review.parent_span_id == call.parent_span_id == root.span_id
    times = [t for s in (review, call) for t in (s.start_time_unix_nano, s.end_time_unix_nano)]
    times = [root.start_time_unix_nano, *times, root.end_time_unix_nano]
    assert times == sorted(set(times))
    said = attributes_of(review)
    assert (said["interlock.review.id"], said["interlock.decision"]) == (card["id"], "edit")
    assert attributes_of(root)["gen_ai.conversation.id"] == run.thread_id
    for post in web.at("otlp"):
        assert (post.path, post.headers["x-key"]) == ("/otlp/v1/traces", feeds.TOKEN)
        for text in "private", str(bench.folder), "moved", "rosa", "otto":
            assert text.encode() not in post.body
    eventually(lambda: len(web.at("ledger", run.id)) >= 2)
    events = {post.verified()["type"] for post in web.at("ledger", run.id)}
    assert events == {"review.decided", "run.succeeded"}


def test_a_subagents_call_lies_within_the_call_that_runs_it(console, bench, web):
    plan = json.dumps([[bench.call("peek")]])
    trace = trace_of(web, console.start("foreman", bench.plan(bench.call("delegate", plan=plan))))
    outer = trace["execute_tool delegate"]
    assert trace["execute_tool peek"].parent_span_id == outer.span_id
    assert outer.parent_span_id == trace["invoke_agent foreman"].span_id


def test_failing_receivers_hold_no_run_up_and_get_all_after_a_restart(console, bench, web):
    before = caught_up(console)
    web.answers.update(archive=500, otlp=500)
    run = console.start("gated", bench.plan(bench.call("transfer", amount=1)))
    run.decide("approve")
    assert run.ending() == "succeeded"
    failing = "SELECT name FROM interlock_feed WHERE error <> '' ORDER BY name"
    eventually(lambda: console.sql(failing) == [("archive",), ("traces",)])
    console.down()
    web.answers.clear()
    web.posts[:] = [p for p in web.posts if not p.path.startswith("/otlp")]
    refused = len(web.at("archive"))
    console.up()
    make_due(console)
    head = caught_up(console)
    assert {*numbers(web.at("archive")[refused:])} >= {*range(before + 1, head + 1)}
    assert len(trace_of(web, run)) == 3
    assert feeds.TOKEN not in console.log + str(console.sql("SELECT * FROM interlock_feed"))


def test_two_workers_send_each_entry_once_and_in_order(console, bench, web):
    with console.second_worker():
        earlier = len(web.at("archive"))
        [(before,)] = console.sql("SELECT max(seq) FROM interlock_auditentry")
        runs = [console.start("gated", bench.plan(bench.call("peek"))) for _ in range(6)]
        assert {run.ending() for run in runs} == {"succeeded"}
        head = caught_up(console)
        sent = [seq for seq in numbers(web.at("archive")[earlier:]) if before < seq <= head]
        assert sent == list(range(before + 1, head + 1))


def test_what_a_killed_worker_was_sending_is_sent_again(console, bench, web):
    caught_up(console)
    web.answers["archive"] = "hang"
    earlier = len(web.at("archive"))
    console.start("gated", bench.plan()).ending()
    [unconfirmed, *_] = eventually(lambda: web.at("archive")[earlier:])
    kill(console.part("worker"))
    web.answers.clear()
    earlier = len(web.at("archive"))
    make_due(console)
    caught_up(console)
    assert {*numbers(web.at("archive")[earlier:])} >= {*numbers([unconfirmed])}
    console.wait_until_ready()


def test_without_the_extra_a_worker_says_so_and_works(console, tmp_path, monkeypatch):
    venv.create(tmp_path, symlinks=True)
    [packages] = tmp_path.glob("lib/*/site-packages")
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if not each.name.startswith("opentelemetry"):
            (packages / each.name).symlink_to(each)
    monkeypatch.setattr(console, "program", [str(tmp_path / "bin/python"), *console.program[1:]])
    fix = 'pip install "interlock-console[traces]"'
    with console.second_worker():
        assert fix in console.log
    checked = console.command("check", *console.config)
    assert (checked.returncode, fix in checked.stdout) == (0, True)
    monkeypatch.setitem(console.env, "INTERLOCK_TRACES", "true")
    refused = console.command("worker", *console.config)
    assert (refused.returncode, fix in refused.stderr) == (1, True)


def test_the_copy_shows_a_chain_that_was_rebuilt_with_its_seal_and_key(console, bench, web):
    """The last test, since it spoils the trail."""
    run = console.start("gated", bench.plan(bench.call("transfer", amount=1)))
    run.decide("approve")
    run.ending()
    head = caught_up(console)

    def seals():
        return [seal for post in web.at("archive") if (seal := post.verified()["data"]["seal"])]

    eventually(lambda: any(seal["seq"] >= head for seal in seals()), 60)
    copy = console.folder / "feed.jsonl"
    copy.write_bytes(b"\n".join(post.body for post in web.at("archive")))
    key = console.folder / "key.pem"
    key.write_text(console.command("audit", "key").stdout)
    agreed = console.command("audit", "verify", "--against", copy, "--public-key", key)
    assert (agreed.returncode, "gaps" in agreed.stdout) == (0, False), agreed.stdout

    [decided] = run.list("audit", action="review.decided")
    rebuild(console, decided["seq"], actor="remy")
    console.down()
    shutil.rmtree(console.folder / "data/audit")
    console.up()
    make_due(console)
    assert console.command("audit", "verify").returncode == 0
    found = console.command("audit", "verify", "--against", copy)
    assert found.returncode == 1
    assert f"Entry {decided['seq']} is not the one that the receiver got" in found.stdout
    eventually(lambda: "The feed starts again" in console.log)


def rebuild(console, seq, *, actor):
    """As the table's owner can: changes one entry, and makes all hashes from there on anew."""
    names = ", ".join(field.name for field in dataclasses.fields(Header))
    with psycopg.connect(console.database_url, row_factory=dict_row) as database:
        database.execute("ALTER TABLE interlock_auditentry DISABLE TRIGGER append_only")
        query = f"SELECT {names} FROM interlock_auditentry WHERE seq >= %s ORDER BY seq"
        changes = {"actor": actor}
        for row in database.execute(query, [seq]).fetchall():
            header = Header(**row | changes | {"run_id": row["run_id"] and str(row["run_id"])})
            database.execute(
                "UPDATE interlock_auditentry SET actor = %s, previous_hash = %s, hash = %s "
                "WHERE seq = %s",
                [header.actor, header.previous_hash, header.hash(), header.seq],
            )
            changes = {"previous_hash": header.hash()}
        database.execute("ALTER TABLE interlock_auditentry ENABLE ALWAYS TRIGGER append_only")
