"""`interlock.toml` is edited under a running console."""

import json
import shutil

import pytest

from tests.support.console import PROJECT, eventually

DENY = '[[rules]]\nname = "stop"\ntool = "transfer"\nthen = "deny"\n'
LENIENT = "# Nothing is ruled.\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("live")
    graphs = {"open": "kit_agents:ungated", "batched": "kit_agents:batched"}
    config = {"dependencies": [".", str(PROJECT)], "graphs": graphs}
    (made / "langgraph.json").write_text(json.dumps(config))
    (made / "interlock.toml").write_text(LENIENT)
    return made


@pytest.fixture
def console(consoles, folder):
    found = consoles.shared("live", folder / "langgraph.json")
    save(found, folder, LENIENT)
    return found


def policy(console):
    found = console.api("GET", "policy")
    return found["versions"][0]["text"], found["error"]


def save(console, folder, text, **how):
    (folder / "interlock.toml").write_text(text, **how)
    eventually(lambda: policy(console) == (text, None))


def pay(console, bench, amount=1):
    return console.start("open", bench.plan(bench.call("transfer", amount=amount))).results()[0]


def test_a_run_in_the_middle_of_a_tool_goes_on_under_the_new_policy(console, folder, bench):
    calls = bench.call("hold"), bench.call("transfer", amount=1), bench.call("book", city="Oslo")
    run = console.start("open", bench.plan(*calls))
    bench.pids()
    text = f'{DENY}[tools.book]\neffect = "idempotent"\nmask = ["city"]\n'
    save(console, folder, text, encoding="utf-16", newline="\r\n")
    eventually(lambda: console.sql("SELECT 1 FROM interlock_run WHERE masks LIKE '%city%'"))
    bench.touch("release")
    assert "denies" in run.results()[1]
    held, booked = run.list("effects")
    assert (held["status"], booked["kind"]) == ("succeeded", "idempotent")
    assert (run.actions().count("run.running"), "Oslo" in str(booked["args"])) == (1, False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[[rules", "not valid TOML"),
        (DENY.replace("deny", "alow"), "Did you mean 'allow'"),
        ('[tools.transfer]\nreconcile = "./nowhere.py:look"', "There is no file"),
        ('[[notify]]\nname = "chat"\napprise = "INTERLOCK_NOTIFY_CHAT"', "INTERLOCK_NOTIFY_CHAT"),
        (None, "is gone"),
        ("", "is empty"),
    ],
)
def test_a_broken_file_leaves_the_last_good_version(console, folder, bench, text, words):
    save(console, folder, DENY)
    file = folder / "interlock.toml"
    file.unlink() if text is None else file.write_text(text)
    assert words in eventually(lambda: policy(console)[1])
    assert (policy(console)[0], "denies" in pay(console, bench)) == (DENY, True)
    assert "The last good version stays in force" in console.log


def test_a_file_that_is_still_being_written_is_not_applied(console, folder):
    with (folder / "interlock.toml").open("w") as file:
        print(DENY.replace("deny", "allow"), file=file, flush=True)
        assert "still being written" in eventually(lambda: policy(console)[1])
        assert policy(console)[0] == LENIENT
        print('when = "args.amount < 10"', file=file)
    eventually(lambda: "when" in policy(console)[0])


def test_a_worker_with_an_older_copy_enforces_the_newer_rules(console, folder, bench, tmp_path):
    stale = shutil.copytree(folder, tmp_path / "stale")
    save(console, folder, DENY)
    (stale / "interlock.toml").touch()
    own_config, console.config = console.config, ["--config", str(stale)]
    first = console.part("worker")
    try:
        with console.second_worker() as second:
            first.suspend()
            query = "SELECT worker FROM interlock_attempt ORDER BY created_at DESC LIMIT 1"
            assert "denies" in pay(console, bench)
            assert console.sql(query)[0][0].endswith(f":{second.pid}")
            assert "is not the version in force" in console.log
            assert (
                "in force as version" in console.command("policy", "apply", *console.config).stdout
            )
            assert pay(console, bench, 2) == "moved 2"
    finally:
        first.resume()
        console.config = own_config
        console.wait_until_ready()


def test_a_worker_that_restarts_without_its_file_takes_the_stored_version(console, folder, bench):
    save(console, folder, DENY)
    (folder / "interlock.toml").unlink()
    worker = console.part("worker")
    worker.kill()
    eventually(lambda: console.part("worker").pid != worker.pid)
    console.wait_until_ready()
    assert ("denies" in pay(console, bench), "gone" in policy(console)[1]) == (True, True)
