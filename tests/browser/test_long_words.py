"""Names, paths and addresses have no spaces at which a line could break."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.console import PASSWORD, PROJECT
from tests.support.inbox import argument

AGENT, TOOL, FIELD, RULE, GROUP, PERSON = (
    what + "w" * 56 for what in ("agent", "tool", "field", "rule", "group", "person")
)
WORD = "https://example.com/" + "w" * 150

SOURCE = f"""
from kit_model import Planned
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from interlock import OutcomeUnknown, effect

@tool
@effect(kind="irreversible", compensate=lambda call: None)
def {TOOL}(bench: str, {FIELD}: str) -> str:
    "{WORD}"
    if {FIELD} == "unknown":
        raise OutcomeUnknown("{WORD}")
    return "{WORD}"

said = {{"interlock_examples": ["{WORD}"], "interlock_notice": "{WORD}"}}
graph = create_agent(Planned(), [{TOOL}]).with_config(metadata=said)

class Form(BaseModel):
    {FIELD}: str

def {FIELD}(state):
    interrupt("{WORD}", response_schema=Form)
    raise ValueError("{WORD}")

asking = StateGraph(dict).add_node({FIELD}).add_edge(START, "{FIELD}")
"""
POLICY = f"""
[tools.{TOOL}_misspelt]
effect = "irreversible"

[[rules]]
name = "{RULE}"
tool = "{TOOL}"
when = "args.{FIELD} != 'unknown'"
then = "review"
group = "{GROUP}"
expires_after = "1h"
"""
# What sticks out, or is wider than its box without scrolling or an ellipsis.
STICKING_OUT = """() => [...document.querySelectorAll("html, body :not(svg *, input, select)")]
    .filter(each => each.clientWidth && each.scrollWidth > each.clientWidth + 1)
    .filter(each => getComputedStyle(each).overflowX == "visible")
    .slice(-1).map(each => each.outerHTML.slice(0, 150))"""


@pytest.fixture(scope="module")
def console(consoles, tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    graphs = {
        AGENT: {"path": "./long.py:graph", "description": WORD},
        f"{AGENT}_asking": "./long.py:asking",
        f"{AGENT}_broken": f"./long.py:{FIELD}_missing",
    }
    document = {"dependencies": [".", str(PROJECT)], "graphs": graphs}
    (folder / "langgraph.json").write_text(json.dumps(document))
    (folder / "long.py").write_text(SOURCE)
    (folder / "interlock.toml").write_text(POLICY)
    with consoles.in_folder(folder, folder / "langgraph.json") as up:
        words = ("user", "add", PERSON, "--role", "admin", "--group", GROUP, "--password-stdin")
        added = up.command(*words, stdin=PASSWORD)
        assert added.returncode == 0, added.stderr
        up.tokens[PERSON] = up.command(
            "token", "create", PERSON, "--label", WORD[:90]
        ).stdout.strip()
        yield up


def every_page(console, bench, page):
    def call(value):
        return console.start(AGENT, bench.plan(bench.call(TOOL, **{FIELD: value})), who=PERSON)

    done, rejected, cancelled, waiting = (call(WORD) for _ in range(4))
    done.decide("edit", who=PERSON, args=done.card()["args"] | {FIELD: WORD + "x"}, message=WORD)
    rejected.decide("reject", who=PERSON, message=WORD)
    console.api("POST", f"runs/{cancelled.id}/cancel", PERSON, json={"reason": WORD})
    unknown = call("unknown")
    asking, failed = (console.start(f"{AGENT}_asking", {}, who=PERSON) for _ in range(2))
    failed.decide("respond", who=PERSON, value={FIELD: WORD})
    endings = [run.ending() for run in (done, rejected, cancelled, failed)]
    assert endings == ["succeeded", "succeeded", "cancelled", "failed"]
    console.api("POST", "stops", PERSON, json={"agent": f"{AGENT}_broken", "reason": WORD})
    [(person_id,)] = console.sql("SELECT id FROM interlock_person WHERE username = %s", PERSON)
    decided = next(e["seq"] for e in done.list("audit") if e["action"] == "review.decided")
    cards = [run.card() for run in (waiting, unknown, asking)]
    cards += [run.list("reviews")[0] for run in (done, rejected, failed)]
    paths = [
        *(f"/?review={card['id']}" for card in cards),
        *(f"/runs/{run.id}" for run in (done, rejected, cancelled, waiting, unknown, failed)),
        f"/messages/{done.list('messages')[0]['id']}/rewind",
        f"/effects/{done.list('effects')[0]['id']}/compensate",
        *("/", "/runs", "/unknown", "/workers", "/stop", "/agents", f"/agents/{AGENT}/contract"),
        *(
            "/decisions",
            "/audit",
            f"/audit/{decided}",
            "/people",
            f"/people/{person_id}",
            "/account",
        ),
        "/accounts/logout/",
    ]
    for path in paths:
        assert page.goto(path).ok, path
        yield path
    page.goto(paths[0])
    page.get_by_role("button", name="Edit").click()
    argument(page, FIELD).fill("Oak")
    expect(page.locator(".diff")).to_be_visible()
    yield "an edit"
    page.get_by_role("button", name="Discard changes").click()
    for path, button in (("/", "Bulk approve"), ("/runs", "Cancel selected")):
        page.goto(path)
        for box in page.locator("[name=chosen]").all():
            box.check()
        page.get_by_role("button", name=button).click()
        expect(page.get_by_role("button", name="Confirm")).to_be_visible()
        yield button


def test_no_long_word_sticks_out_of_any_page(console, bench, visit):
    page, found = visit(PERSON), []
    for name in every_page(console, bench, page):
        for width in (375, 1440):
            page.set_viewport_size({"width": width, "height": 900})
            found += [(name, width, each) for each in page.evaluate(STICKING_OUT)]
    assert found == [], "\n".join(map(str, found))


@pytest.mark.parametrize("width", [375, 1440])
def test_a_workers_failed_agent_is_not_cut_off(visit, width):
    page = visit(PERSON, "/workers", viewport={"width": width, "height": 900})
    sign = page.get_by_text(f"Failed to load {AGENT}_broken")
    expect(sign).to_be_visible()
    assert sign.evaluate("sign => sign.scrollWidth <= sign.closest('td').clientWidth")
