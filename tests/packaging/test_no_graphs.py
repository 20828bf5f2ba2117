"""`interlock up` in a folder that has only an `interlock.toml`, and the commands for services."""

import json

import pytest

from tests.support.console import eventually
from tests.support.receivers import SECRET, Receiver

POLICY = """
[[notify]]
name = "cards"
webhook = "INTERLOCK_NOTIFY_CARDS"
secret = "INTERLOCK_NOTIFY_SECRET"

[tools.pay]
mask = ["iban"]

[[rules]]
name = "never wipe"
tool = "wipe"
then = "deny"
"""
GRAPH = """
from langgraph.graph import START, MessagesState, StateGraph
graph = StateGraph(MessagesState).add_node("a", lambda state: {}).add_edge(START, "a").compile()
"""


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as started:
        yield started


@pytest.fixture(scope="module")
def console(consoles, receiver):
    hook = f"http://{receiver.host}/cards"
    made = consoles.own("door", None, INTERLOCK_NOTIFY_CARDS=hook, INTERLOCK_NOTIFY_SECRET=SECRET)
    (made.folder / "interlock.toml").write_text(POLICY)
    made.config.append("--reload")
    with made:
        yield made


def said(console, *words):
    done = console.command(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def add(console, name):
    assert "interlock.toml" in said(console, "service", "add", name)
    console.tokens[name] = said(console, "token", "create", name, "--expires", "2d").strip()


def ask(console, who, tool, call_id="one", **args):
    body = {"tool": tool, "args": args, "thread": call_id, "call_id": call_id}
    return console.http.post("/api/v1/calls", json=body, headers={"x-api-key": console.tokens[who]})


def test_it_is_ready_without_the_bundled_agents(console):
    assert console.http.get("/readyz").status_code == 200
    assert console.api("GET", "agents")["items"] == []
    assert "hosts no graphs" in console.start("support", {}, status=404)["detail"]
    checked = said(console, "check", "--config", "interlock.toml")
    assert ("never wipe" in checked, "no graphs" in checked) == (True, True)
    assert "Warning" not in checked
    assert "in force already" in said(console, "policy", "apply")


def test_a_service_is_governed_from_its_first_call(console, receiver):
    add(console, "payroll")
    assert ask(console, "payroll", "wipe").json()["verdict"] == "refused"
    card = ask(console, "payroll", "pay", "two", iban="DE44500105175407324931").json()["review_id"]
    [notice] = eventually(lambda: receiver.at("cards", card))
    assert "DE44500105175407324931" not in f"{notice.body}{console.api('GET', f'reviews/{card}')}"

    (console.folder / "new.toml").write_text(POLICY.replace('"deny"', '"allow"'))
    (console.folder / "new.toml").rename(console.folder / "interlock.toml")
    eventually(lambda: console.sql("SELECT 1 FROM interlock_policyversion WHERE text ~ 'allow'"))
    assert ask(console, "payroll", "wipe", "three").json()["verdict"] == "proceed"
    assert "interlock.toml:" not in console.log
    assert "Reloading" not in console.log


def test_commands_list_and_end_a_services_access(console):
    add(console, "ledger")
    assert ask(console, "ledger", "pay").status_code == 202
    used = "SELECT 1 FROM interlock_token, interlock_person AS p WHERE person_id = p.id AND "
    eventually(lambda: console.sql(f"{used} username = 'ledger' AND last_used_at IS NOT NULL"))
    _, row = said(console, "token", "list", "ledger").splitlines()
    assert row.count("UTC") == 3
    assert "is a service" in console.command("user", "set", "ledger", "--role", "admin").stderr
    said(console, "token", "revoke", row.split()[0])
    assert ask(console, "ledger", "pay").status_code == 401

    console.tokens["ledger"] = said(console, "token", "create", "ledger").strip()
    said(console, "service", "set", "ledger", "--no-active", "--config", ".")
    assert ask(console, "ledger", "pay").status_code == 401
    listed = [line.split()[:3] for line in said(console, "service", "list").splitlines()]
    assert ["ledger", "deactivated", "0"] in listed


def test_a_reload_takes_up_a_first_graph_unless_it_has_a_services_name(console):
    def name_graph(name):
        text = json.dumps({"graphs": {name: "./agent.py:graph"}})
        (console.folder / "new.json").write_text(text)
        (console.folder / "new.json").rename(console.folder / "langgraph.json")

    said(console, "service", "add", "taken")
    (console.folder / "agent.py").write_text(GRAPH)
    name_graph("taken")
    eventually(lambda: "The graph 'taken' has the name of a service" in console.log, 90)
    name_graph("hosted")
    eventually(lambda: console.api("GET", "agents")["items"], 90)
    assert console.sql("SELECT graphs FROM interlock_project") == [(["hosted"],)]
