"""The bundled agents' cards, as a new user reads them."""

import json
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.test_accessibility import BROKEN_WORDS, WCAG

BUNDLED = Path(__file__).parents[2] / "agents" / "langgraph.json"


@pytest.fixture(scope="module")
def own(consoles):
    with consoles.own("bundled", BUNDLED) as up:
        yield up


def say(console, agent, text):
    return console.start(agent, {"messages": [{"role": "user", "content": text}]})


def faults_of(page):
    found = []
    for scheme, width in ("dark", 375), ("light", 1440):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        for violation in Axe().run(page, options=WCAG).response["violations"]:
            found.append((violation["id"], violation["nodes"][0]["html"]))
        found += page.evaluate(BROKEN_WORDS)
        if page.evaluate("document.documentElement.scrollWidth") > width:
            found.append("too wide")
    return found


def test_the_third_file_edit_is_a_diff_and_still_has_its_request(console, visit):
    request = "Set the log level of every service to debug"
    run = say(console, "operations", request)
    run.decide("approve")
    run.decide("approve")
    page = visit("rosa", f"/?review={run.card()['id']}")
    expect(page.locator(".call del")).to_have_text('level = "info"')
    expect(page.locator(".call ins mark")).to_have_text("debug")
    expect(page.locator(".request")).to_contain_text(request)
    expect(page.locator(".precedents")).to_contain_text("2 approved")
    raw = page.get_by_text('"old_string": "[logging]\\nlevel')
    expect(raw).to_be_hidden()
    page.get_by_text("Raw arguments").click()
    expect(raw).to_be_visible()
    assert faults_of(page) == []

    file = console.folder / "data" / "demo" / "settings" / "search.toml"
    before = file.read_text()
    run.decide("approve")
    assert (run.ending(), "info" in before) == ("succeeded", True)
    assert file.read_text() == before.replace("info", "debug")


def test_a_refund_past_the_limit_shows_that_and_its_preview(console, visit):
    for _ in range(2):
        assert say(console, "support", "Refund $9 of order A-1001").ending() == "succeeded"
    card = say(console, "support", "Refund $9 of order A-1001").card()
    page = visit("rosa", f"/?review={card['id']}")
    expect(page.locator(".limit")).to_contain_text("Used so far: 18. This call would make it 27.")
    row = page.get_by_role("row", name="Left to refund")
    expect(row.get_by_role("cell")).to_have_text(["$111.00", "$102.00"])
    assert faults_of(page) == []


def test_a_refund_of_more_than_was_paid_says_so(console, visit):
    card = say(console, "support", "Refund $1,100 of order A-1003").card()
    page = visit("rosa", f"/?review={card['id']}")
    for name, after in ("Left to refund", "$0.00"), ("More than was paid", "$1,090.50"):
        expect(page.get_by_role("row", name=name).get_by_role("cell").last).to_have_text(after)


def test_the_call_stays_in_sight_when_the_grants_form_opens(console, visit):
    card = say(console, "operations", "Raise the timeout of search to 30 seconds").card()
    page = visit("rosa", f"/?review={card['id']}", viewport={"width": 1280, "height": 720})
    page.keyboard.press("g")
    for part in ".call", ".coverage", "[id^=grant-] button":
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)


def test_the_command_line_shows_the_preview_and_each_vote(console, monkeypatch):
    asked = {"messages": [{"role": "user", "content": "Refund $1,100 of order A-1004"}]}
    card = console.start("support", asked, who="quinn").card()
    console.decide(card, "approve", message="Seen\x1b[2J the photos")
    console.decide(card, "edit", "remy", args=card["args"] | {"amount": 1050}, message="Less")

    def shown_to(who, *flags):
        monkeypatch.setitem(console.env, "INTERLOCK_TOKEN", console.tokens[who])
        done = console.command("review", "show", card["id"], *flags)
        assert done.returncode == 0, done.stderr
        return done.stdout

    said = " ".join(shown_to("ana").split())
    assert '"after": {"Refunded": "$1,100.00"' in said
    assert "the preview does not show that" in said
    assert "Outdated vote rosa approved: Seen\\u001b[2J the photos" in said
    assert "Vote remy edited and approved: Less" in said
    as_requester = json.loads(shown_to("quinn", "--json"))
    assert (as_requester["preview"], len(as_requester["votes"])) == (None, 2)
