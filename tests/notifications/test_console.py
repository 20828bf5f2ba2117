"""Notifications from a real `interlock up` to real servers."""

from itertools import pairwise

import pytest

from tests.support import receivers
from tests.support.console import eventually, kill
from tests.support.consoles import project

CONFIG = project("notify_project")
TOKEN = "t0ken-in-the-url"


@pytest.fixture(scope="module")
def web():
    with receivers.Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def box():
    with receivers.mail_server() as mailbox:
        yield mailbox


@pytest.fixture(scope="module")
def own(consoles, web, box):
    variables = box.variables | {
        "INTERLOCK_NOTIFY_CHAT": f"json://{web.host}/chat/{TOKEN}",
        "INTERLOCK_NOTIFY_LEDGER": f"http://{web.host}/ledger/{TOKEN}",
        "INTERLOCK_NOTIFY_SLOW": f"http://{web.host}/slow/{TOKEN}",
        "INTERLOCK_NOTIFY_HANDOVERS": f"http://{web.host}/handovers/{TOKEN}",
        "INTERLOCK_NOTIFY_SECRET": receivers.SECRET,
    }
    with consoles.own("notify", CONFIG, **variables) as up:
        up.sql("UPDATE interlock_person SET email = username || '@example.com'")
        up.sql("UPDATE interlock_person SET email = '' WHERE username = 'admin'")
        yield up


@pytest.fixture
def console(own, web):
    yield own
    web.answers.clear()
    web.retry_after = None


def deliveries(console, run, destination):
    query = "SELECT status, error FROM interlock_delivery WHERE run_id = %s AND destination = %s"
    return console.sql(query, run.id, destination)


def mailed(console, box, run, text):
    eventually(lambda: {*deliveries(console, run, "deciders")} == {("sent", "")})
    return sorted(address.partition("@")[0] for [address], _ in box.about(text))


def make_due(console, run):
    console.sql("UPDATE interlock_delivery SET due_at = now() WHERE run_id = %s", run.id)


def test_a_review_reaches_its_deciders_the_chat_and_the_webhook(console, bench, web, box):
    run = console.start("gated", bench.plan(bench.call("transfer", amount=7, memo="<!channel>")))
    link = f"{console.url}/?review={run.card()['id']}"
    assert mailed(console, box, run, link) == ["ana", "remy", "rosa"]
    assert box.about(link)[0][1]["Subject"] == "Review: gated asks to run transfer"
    [chat], [hook] = (eventually(lambda n=name: web.at(n, link)) for name in ("chat", "ledger"))
    assert chat.json["message"] == f"Open the card: {link}"
    payload = hook.verified()
    assert (payload["type"], payload["data"]["tool"]) == ("review.opened", "transfer")
    assert b"channel" not in chat.body + hook.body
    assert console.http.get(link).status_code == 302
    assert run.card()["status"] == "pending"
    assert web.at("slow") == []


def test_a_handover_reaches_the_colleague_and_the_webhook_that_asks(console, bench, web, box):
    run = console.start("gated", bench.plan(bench.call("transfer", amount=7)))
    card = run.card()["id"]
    console.api("POST", f"reviews/{card}/handover", "rosa", json={"to": "remy"})
    assert mailed(console, box, run, "Handed over by: rosa") == ["remy"]
    [(_, mail)] = box.about("Handed over by: rosa")
    assert mail["Subject"] == "Handed to remy: gated asks to run transfer"
    assert f"{console.url}/?review={card}" in mail.get_content()
    [hook] = eventually(lambda: web.at("handovers", card))
    event, data = hook.verified()["type"], hook.verified()["data"]
    assert (event, data["handed_to"], data["handed_by"]) == ("review.handed_over", "remy", "rosa")
    assert len(deliveries(console, run, "ledger")) == 1


def test_an_unknown_outcome_goes_to_operators(console, bench, web, box):
    run = console.start("gated", bench.plan(bench.call("pay", script="timeout")))
    assert mailed(console, box, run, run.card()["id"]) == ["ana", "otto"]
    [hook] = eventually(lambda: web.at("ledger", run.id))
    assert hook.verified()["type"] == "effect.unknown"


def test_a_failed_run_goes_to_operators_and_to_fixed_addresses(console, web, box):
    run = console.start("gated", {"messages": [{"role": "user", "content": "not a plan"}]})
    assert run.ending() == "failed"
    eventually(lambda: deliveries(console, run, "on call") == [("sent", "")])
    assert mailed(console, box, run, f"{console.url}/runs/{run.id}") == ["ana", "otto", "pager"]
    [hook] = eventually(lambda: web.at("ledger", run.id))
    assert hook.verified()["type"] == "run.failed"


def test_retries_survive_a_restart_keep_their_id_and_leak_no_secret(console, bench, web):
    web.answers.update(ledger=503, chat=500)
    run = console.start("gated", bench.plan(bench.call("transfer", amount=7)))
    for name, error in ("ledger", "receiver answered 503"), ("chat", "service answered 500"):
        failing = [("pending", f"The {error}.")]
        eventually(lambda n=name, f=failing: deliveries(console, run, n) == f)
    run.decide("approve")
    assert run.ending() == "succeeded"
    console.down()
    web.answers.clear()
    console.up()
    make_due(console, run)
    eventually(lambda: deliveries(console, run, "ledger") == [("sent", "")])
    first, *_, last = web.at("ledger", run.id)
    assert first.headers["webhook-id"] == last.headers["webhook-id"]
    assert int(first.headers["webhook-timestamp"]) < int(last.headers["webhook-timestamp"])
    assert first.verified()["timestamp"] == last.verified()["timestamp"]
    assert last.verified()["data"]["status"] == "decided"
    eventually(lambda: deliveries(console, run, "chat")[0][0] == "skipped")
    tables = console.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    kept = console.log + str([console.sql(f"SELECT t::text FROM {t} t") for [t] in tables])
    assert TOKEN not in kept
    assert receivers.SECRET.removeprefix("whsec_") not in kept


def test_a_burst_reaches_the_chat_at_its_rate_and_past_a_429(console, bench, web):
    web.answers["chat"], web.retry_after = 429, "2"
    before = len(web.at("chat"))
    run = console.start("gated", bench.plan([bench.call("transfer", amount=n) for n in range(4)]))
    eventually(lambda: ("pending", "The service answered 429.") in deliveries(console, run, "chat"))
    web.answers.clear()
    eventually(lambda: deliveries(console, run, "chat") == [("sent", "")] * 4, 90)
    gaps = [later.at - post.at for post, later in pairwise(web.at("chat")[before:])]
    assert gaps[0] >= 2
    assert min(gaps) >= 1


def test_a_delivery_that_cannot_be_written_shows_that_and_holds_up_no_other(console, bench, web):
    web.answers["ledger"] = 500
    bad = console.start("gated", bench.plan(bench.call("transfer", amount=1)))
    eventually(lambda: [error for _, error in deliveries(console, bad, "ledger") if error])
    console.sql("UPDATE interlock_delivery SET event = 'no.such' WHERE run_id = %s", bad.id)
    make_due(console, bad)
    eventually(lambda: "could not write" in deliveries(console, bad, "ledger")[0][1])
    web.answers.clear()
    good = console.start("gated", bench.plan(bench.call("transfer", amount=2)))
    eventually(lambda: deliveries(console, good, "ledger") == [("sent", "")])
    console.sql("DELETE FROM interlock_delivery WHERE run_id = %s", bad.id)


def test_a_hanging_destination_holds_nothing_up_and_outlives_a_kill(console, bench, web):
    web.answers["slow"] = "hang"
    first = console.start("stuck", bench.plan(bench.call("transfer", amount=1)))
    eventually(lambda: web.at("slow", first.id))
    second = console.start("stuck", bench.plan(bench.call("transfer", amount=2)))
    second.decide("approve")
    assert second.ending() == "succeeded"
    eventually(lambda: web.at("ledger", second.id))
    assert deliveries(console, first, "slow")[0][0] == "pending"
    kill(console.part("worker"))
    web.answers.clear()
    for run in first, second:
        make_due(console, run)
    for run in first, second:
        eventually(lambda r=run: deliveries(console, r, "slow") == [("sent", "")], 90)
    assert len({post.headers["webhook-id"] for post in web.at("slow", first.id)}) == 1


def test_a_worker_stops_without_a_secret_which_check_does_not_need(console, monkeypatch):
    monkeypatch.setitem(console.env, "INTERLOCK_NOTIFY_SECRET", "whsec_hunter2")
    refused = console.command("worker", *console.config)
    assert refused.returncode == 1
    assert 'Cannot notify "ledger". INTERLOCK_NOTIFY_SECRET must be whsec_' in refused.stderr
    assert "hunter2" not in refused.stderr
    for name in [name for name in console.env if "_NOTIFY_" in name or "_EMAIL_" in name]:
        monkeypatch.delitem(console.env, name)
    checked = console.command("check", *console.config)
    assert checked.returncode == 0
    assert 'A worker would not start with these variables. Cannot notify "ledger"' in checked.stdout
