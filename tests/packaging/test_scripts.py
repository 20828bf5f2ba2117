import json
import uuid
from argparse import Namespace

import httpx
import pytest

from interlock.cli.client import Client
from interlock.protocol.errors import Refusal
from tests.support.console import Run


@pytest.fixture
def cli(console, monkeypatch):
    def run(who, *words, code=0, stdin=""):
        monkeypatch.setitem(console.env, "INTERLOCK_TOKEN", console.tokens.get(who, who))
        done = console.command(*words, stdin=stdin)
        assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
        return done.stderr or done.stdout

    return run


def test_a_script_starts_decides_and_follows(cli, bench):
    call = bench.call("transfer", amount=5, memo="\x1b[2J\u202e")
    message = bench.plan(call)["messages"][0]["content"]
    said = cli("otto", "run", "start", "batched", message, "--until-paused", code=3)
    run_id = said.split()[1]
    [review] = json.loads(cli("rosa", "review", "list", "--run", run_id, "--json"))
    table = cli("rosa", "review", "list", "--run", run_id)
    assert f"/?review={review['id']}" in said
    assert ("\\u202e" in table, {"\x1b", "\u202e"} & set(said + table)) == (True, set())
    decide = ["review", "decide", review["id"]]
    assert "reviewer role" in cli("otto", *decide, "approve", code=1)
    edited = json.dumps(review["args"] | {"amount": 4})
    assert "is decided" in cli("rosa", *decide, "edit", "--args", "-", stdin=edited)
    events = list(map(json.loads, cli("otto", "run", "follow", run_id, "--json").splitlines()))
    assert [event["event"] for event in events] == ["run", *["message"] * 4, "run"]
    assert (events[-1]["status"], bench.read()) == ("succeeded", ["moved 4"])


def test_a_script_starts_once_lists_and_cancels(console, cli, bench):
    (bench.folder / "in.json").write_text(json.dumps(bench.plan(bench.call("hold"))), "utf-16")
    key = uuid.uuid4().hex
    start = [
        "run",
        "start",
        "open",
        "--input",
        f"@{bench.folder}/in.json",
        "--idempotency-key",
        key,
    ]
    run = json.loads(cli("otto", *start, "--json"))
    assert cli("otto", *start) == run["id"] + "\n"
    bench.pids()
    listed = cli("otto", "run", "list", "--thread", run["thread_id"], "--url", console.url)
    assert listed.splitlines()[1].split()[:4] == [run["id"], "running", "open", "otto"]
    assert "cancelled" in cli("otto", "run", "cancel", run["id"], "--reason", "enough")
    assert Run(console, run["id"], None)["stop_confirmed"] is True
    assert "cancelled" in cli("otto", "run", "follow", run["id"], code=1)


@pytest.mark.parametrize(
    ("who", "words", "message"),
    [
        ("", "run list", "Set INTERLOCK_TOKEN"),
        ("ilk_wrong", "run list", "No valid token"),
        ("otto", "run list --data-dir elsewhere", "Say where the console is"),
        ("otto", "run start open", "either a message or --input"),
        ("otto", "run start open --input {", "--input: This is not valid JSON"),
        ("otto", "run start open --input @gone.json", "no file gone.json"),
        ("otto", "run start nobody hello", "no agent 'nobody'"),
        ("otto", "run cancel 00000000-0000-0000-0000-000000000000", "There is no run"),
    ],
)
def test_a_mistake_is_one_clear_line(cli, who, words, message):
    assert message in cli(who, *words.split(), code=1)


def test_a_read_that_is_over_the_rate_limit_is_made_again(monkeypatch):
    monkeypatch.setenv("INTERLOCK_TOKEN", "token")
    client = Client(Namespace(url="http://127.0.0.1"))
    slow_down = httpx.Response(429, json={"detail": "Slow down."})
    answers = [slow_down, httpx.Response(200, json={"status": "running"}), slow_down]
    client._http = httpx.Client(transport=httpx.MockTransport(lambda _: answers.pop(0)))
    assert client.get("runs/1") == {"status": "running"}
    with pytest.raises(Refusal, match="Slow down"):
        client.post("runs", {})
