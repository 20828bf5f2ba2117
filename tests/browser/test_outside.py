"""A call of an agent that runs elsewhere: from its card to a cancel, and the thread's release."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.test_accessibility import WCAG
from tests.support.inbox import argument, stay_quiet

CALL = {
    "tool": "pay_supplier",
    "args": {"supplier": "Acme Paper", "amount": 700},
    "thread": "invoice 2041",
    "description": "Pays a supplier from the main account.",
    "context": {"invoice": 2041, "why": "<b>The CFO</b> has agreed"},
}


@pytest.fixture
def own(consoles):
    """A service would show on the pages of the console that other files share."""
    made = consoles.own("outside", None)
    (made.folder / "interlock.toml").write_text('[tools.pay_supplier]\neffect = "irreversible"\n')
    with made as up:
        assert up.command("service", "add", "payables").returncode == 0
        up.tokens["payables"] = up.command("token", "create", "payables").stdout.strip()
        yield up


def check(page):
    for scheme, width in ("dark", 375), ("light", 1440):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function(
            "() => !document.getAnimations().some(a => a instanceof CSSTransition)"
        )
        violations = Axe().run(page, options=WCAG).response["violations"]
        assert [(each["id"], each["nodes"][0]["html"]) for each in violations] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_card_is_edited_and_its_run_cancelled_and_released(console, visit):
    def ask(call_id, status=200):
        return console.api("POST", "calls", "payables", status, json=CALL | {"call_id": call_id})

    page = visit("ana")
    run_id = ask("one", 202)["run_id"]
    expect(page.locator(".card .claims")).to_contain_text(CALL["context"]["why"])
    check(page)
    stay_quiet(page)
    page.get_by_role("button", name="Edit").click()
    argument(page, "amount").fill("70")
    expect(page.locator(".diff")).to_be_visible()
    stay_quiet(page)
    page.get_by_role("button", name="Send these arguments").click()
    expect(page.get_by_text("Edited and approved: pay_supplier")).to_be_visible()

    page.goto(f"/runs/{run_id}")
    notices = page.locator("#run-notices")
    expect(notices).to_contain_text("its caller has not collected the approval")
    check(page)
    allowed = ask("one")
    assert allowed["args"] == CALL["args"] | {"amount": 70}
    outcome = {"status": "succeeded", "result": "Paid, with receipt R-17."}
    console.api("POST", f"calls/{allowed['id']}/outcome", "payables", json=outcome)
    expect(page.locator("#timeline")).to_contain_text(outcome["result"])
    expect(notices).not_to_contain_text("has not collected")

    page.get_by_role("button", name="Cancel run").click()
    expect(notices).to_contain_text("No call was in flight")
    assert ask("two")["verdict"] == "refused"
    check(page)
    page.goto("/runs")
    page.get_by_role("link", name="Show and release").click()
    expect(page.get_by_text(CALL["thread"])).to_be_visible()
    page.wait_for_load_state()
    check(page)
    page.get_by_role("button", name="Release thread").click()
    expect(page.get_by_text("No thread is blocked")).to_be_visible()

    # The same on the command line, which the open page follows.
    console.env["INTERLOCK_TOKEN"] = console.tokens["otto"]
    cancelled = console.command("run", "cancel", ask("three", 202)["run_id"]).stdout
    assert "No call was in flight. The agent runs elsewhere, and was not stopped." in cancelled
    expect(page.get_by_text(CALL["thread"])).to_be_visible()
    _, row = console.command("thread", "blocked").stdout.splitlines()
    assert row.endswith(CALL["thread"])
    assert console.command("thread", "release", row.split()[0]).returncode == 0
    expect(page.get_by_text("No thread is blocked")).to_be_visible()
    shown = console.command("review", "show", ask("four", 202)["review_id"]).stdout
    assert f"Caller says     {CALL['description']}" in shown
