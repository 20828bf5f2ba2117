"""`interlock up` as a newcomer meets it: from a wheel, with the bundled agents."""

import json
import re
import socket
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

from interlock.local import binaries
from tests.support.console import Console, Run, clean_environment, eventually, free_port, is_running

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


@pytest.fixture(scope="module")
def newcomer(consoles, tmp_path_factory, site):
    consoles.stop_shared()
    # Closed to others, with spaces, and too long for a socket's path.
    folder = tmp_path_factory.mktemp("newcomer") / ("my projects " * 8).strip()
    folder.mkdir(mode=0o700)
    with Console(folder, config=None, PYTHONPATH=str(site)) as up:
        yield up


def say(console, agent, text, after=None):
    return console.start(agent, {"messages": [{"role": "user", "content": text}]}, after)


def reply(run):
    assert run.ending() == "succeeded", run["error"]
    return run["output"]["messages"][-1]["content"]


def test_the_wheel_claims_no_name_but_its_own(site):
    assert sorted(path.name for path in site.iterdir() if "dist-info" not in path.name) == [
        "interlock",
        "interlock_agents",
    ]


def test_up_prints_the_address_and_a_sign_in_that_works(newcomer, site):
    assert f"Interlock is running at {newcomer.url}" in newcomer.log
    assert f"Agents: {site}" in newcomer.log
    login = newcomer.http.get("/accounts/login/").text
    form = {
        "login": re.search(r"Username: (\S+)", newcomer.log)[1],
        "password": re.search(r"Password: (\S+)", newcomer.log)[1],
        "csrfmiddlewaretoken": re.search(r'csrfmiddlewaretoken" value="(\w+)', login)[1],
    }
    assert newcomer.http.post("/accounts/login/", data=form).headers["location"] == "/"
    assert "rule-based stand-in" in newcomer.http.get("/agents").text
    assert newcomer.http.get("/static/js/app.js").status_code == 200


def test_the_private_services_are_closed_to_other_users(newcomer):
    data = newcomer.folder / "data"
    sockets = Path(newcomer.database_url.rpartition("host=")[2]).parent
    for path in (data, data / "secret_key", data / "postgres", sockets):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    listening = {
        each.laddr.port
        for process in newcomer.everything()
        if process.is_running() and not process.name().startswith("postgres")
        for each in process.net_connections("tcp")
        if each.status == psutil.CONN_LISTEN
    }
    assert listening == {newcomer.port}
    assert newcomer.sql("SHOW listen_addresses") == [("",)]


def test_the_support_agent_asks_refunds_and_writes(newcomer):
    run = say(newcomer, "support", "Please refund $12.50 and email the customer")
    run.decide("respond", value="it is a-1002")
    assert run.card()["args"]["amount"] == 12.5
    run.decide("approve")
    assert "refunded $12.50" in run.card()["args"]["body"]
    run.decide("approve")
    assert "Sent to" in reply(run)
    demo = newcomer.folder / "data" / "demo"
    entry = json.loads((demo / "ledger.jsonl").read_text())
    assert (entry["order_id"], entry["amount"]) == ("A-1002", "12.50")
    assert "Subject: Your order A-1002" in next((demo / "outbox").iterdir()).read_text()
    assert "Refunded: $12.50" in reply(say(newcomer, "support", "What is its status?", after=run))


@pytest.mark.parametrize(
    ("agent", "text", "words"),
    [
        ("support", "hello there", "I can look up an order"),
        ("support", "Where is order 1003?", "in transit"),
        ("support", "Check A-1001 but do not refund it", "Refunded: $0.00"),
        ("support", "Refund A-9999", "no order A-9999"),
        ("support", "Refund $1,5 of A-1001", "cannot tell how much"),
        ("support", "Has order A-1001 been refunded?", "Refunded: $0.00"),
        ("support", "What is your refund policy for A-1001?", "Refunded: $0.00"),
        ("support", "Refund twenty dollars of order A-1001", "cannot tell how much"),
        ("support", "Refund €20 of order A-1001", "cannot tell how much"),
        ("operations", "what's the weather?", "I can run a job"),
        ("operations", "Set the timeout of web to 2 minutes", "I changed nothing"),
        ("operations", "Set the timeout of web to 30 and retries to 5", "I changed nothing"),
        ("operations", "is the database ok?", "database is healthy"),
    ],
)
def test_the_stand_in_answers_free_text(newcomer, agent, text, words):
    assert words in reply(say(newcomer, agent, text))


def test_the_support_agents_carrier_answers_on_its_third_try(newcomer):
    run = say(newcomer, "support", "Track the parcel of A-1003")
    assert "in transit" in reply(run)
    assert [effect["tries"] for effect in run.list("effects")] == [1, 3]


def booked(console, order):
    lines = (console.folder / "data" / "demo" / "ledger.jsonl").read_text().splitlines()
    return [entry["amount"] for entry in map(json.loads, lines) if entry["order_id"] == order]


def test_the_support_agents_gateway_times_out_and_pays_once(newcomer):
    asked = say(newcomer, "support", "Refund 10% of order A-1004")
    asked.decide("approve")
    asked.settle("happened")
    assert (asked.ending(), booked(newcomer, "A-1004")) == ("succeeded", ["125.00"])

    reconciled = say(newcomer, "support", "Refund order A-1005")
    reconciled.decide("approve")
    assert "Refunded $64.00" in reply(reconciled)
    undo = newcomer.api("POST", f"effects/{reconciled.list('effects')[-1]['id']}/compensate")
    assert Run(newcomer, undo["id"], undo["thread_id"]).ending() == "succeeded"
    assert booked(newcomer, "A-1005") == ["64.00", "-64.00"]


def test_the_operations_agents_job_is_a_process_that_cancel_stops(newcomer):
    run = say(newcomer, "operations", "Reindex for 10 minutes")
    run.decide("approve")
    log = newcomer.folder / "data" / "demo" / "jobs" / "reindex.log"
    pid = eventually(lambda: log.exists() and re.search(r"process (\d+)", log.read_text()))[1]
    run.cancel()
    assert (run.ending(), is_running(pid)) == ("cancelled", False)


def test_the_operations_agent_can_run_away(newcomer):
    run = say(newcomer, "operations", "Keep checking search until it is healthy")
    eventually(lambda: len(run.effects()) >= 3)
    run.cancel()
    assert run.ending() == "cancelled"


def test_a_second_up_on_the_same_data_is_refused(newcomer):
    second = newcomer.command("up", "--port", str(free_port()))
    assert (second.returncode, "Another `interlock up`" in second.stderr) == (1, True)


def test_people_and_tokens_from_the_command_line(newcomer):
    assert newcomer.command("user", "add", "bot", "--role", "auditor").returncode == 0
    assert "exists already" in newcomer.command("user", "add", "BOT").stderr
    assert "too short" in newcomer.command("user", "add", "x", "--password-stdin", stdin="a").stderr
    [newcomer.tokens["bot"]] = newcomer.command("token", "create", "bot").stdout.split()
    assert newcomer.api("GET", "audit", "bot")["items"][0]["detail"]["person"] == "admin"


def refusal(folder, *words, **variables):
    command = [sys.executable, "-Pm", "interlock", *words]
    environment = clean_environment(**variables)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1), done.stderr
    return done.stderr.decode()


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"Port {port} on 127.0.0.1 is already in use" in refusal(
            tmp_path, "up", "--port", port
        )


@pytest.mark.parametrize(
    ("variable", "url"),
    [
        ("INTERLOCK_DATABASE_URL", "postgresql://me:hunter2@/db?host={}"),
        ("INTERLOCK_REDIS_URL", "unix://:hunter2@{}/none.sock"),
    ],
)
def test_an_unreachable_service_is_named_without_its_password(tmp_path, variable, url):
    said = refusal(tmp_path, "up", "--port", str(free_port()), **{variable: url.format(tmp_path)})
    assert variable in said
    assert "hunter2" not in said


def test_a_command_without_a_running_up_says_so(tmp_path):
    assert "Start `interlock up`" in refusal(tmp_path, "token", "create", "admin")


def test_a_model_that_cannot_be_made_is_the_agents_error():
    script = "import interlock_agents.support"
    environment = clean_environment(INTERLOCK_MODEL="nobody:nothing")
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert b"init_chat_model" in done.stderr


def test_a_data_folder_stays_on_its_postgres_version(tmp_path, monkeypatch):
    for major in (15, 16):
        initdb = tmp_path / str(major) / "initdb"
        initdb.parent.mkdir()
        initdb.write_text(f"#!/bin/sh\necho 'initdb (PostgreSQL) {major}.1'\n")
        initdb.chmod(0o755)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(binaries, "_POSTGRES_FOLDERS", [f"{tmp_path}/*"])
    monkeypatch.setattr(binaries, "fetch", lambda spec, *_: spec)
    found = [binaries.postgres_folder(major) for major in (None, 15, 14)]
    assert found == [tmp_path / "16", tmp_path / "15", "postgresql 14.*"]
