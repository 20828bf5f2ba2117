"""An admin's first steps on a console that hosts no graphs."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.test_accessibility import WCAG
from tests.support.console import eventually


@pytest.fixture
def own(consoles, tmp_path):
    (tmp_path / "langgraph.json").write_text('{"graphs": {}}')
    (tmp_path / "interlock.toml").write_text('[tools.look]\neffect = "read_only"')
    with consoles.own("services", tmp_path) as made:
        yield made


def test_an_admin_adds_a_service_gives_it_a_token_and_deactivates_it(console, visit):
    def press(name):
        page.wait_for_load_state()
        page.get_by_role("button", name=name, exact=True).click()

    def ask():
        body = {"tool": "look", "args": {}, "thread": "t", "call_id": "c"}
        return console.http.post("/api/v1/calls", json=body, headers={"x-api-key": secret})

    def faults():
        return Axe().run(page, options=WCAG).response["violations"]

    page = visit("ana", "/agents")
    expect(page.get_by_role("heading", name="No hosted agents")).to_be_visible()
    page.get_by_role("link", name="People page").click()
    page.get_by_label("What to call a new service").fill("rosa")
    press("Create service")
    expect(page.get_by_text("rosa exists already, as a person")).to_be_visible()
    page.get_by_label("What to call a new service").fill("payroll")
    press("Create service")

    page.get_by_label("What the new token is for").fill("nightly")
    page.get_by_label("Expires").select_option("In 30 days")
    press("Create token")
    secret = page.locator("#shown code").inner_text()
    tokens = page.get_by_role("list", name="Tokens")
    expect(tokens).to_contain_text("no use on record")
    expect(tokens).to_contain_text("Expires on")
    assert ask().json()["verdict"] == "proceed"
    used = "SELECT 1 FROM interlock_token WHERE label = 'nightly' AND last_used_at IS NOT NULL"
    eventually(lambda: console.sql(used))
    page.get_by_role("link", name="Done").click()
    expect(tokens).to_contain_text("last used")
    assert faults() == []

    press("Deactivate")
    expect(page.get_by_text("payroll is deactivated")).to_be_visible()
    assert ask().status_code == 401
    page.goto("/people")
    expect(page.get_by_role("list", name="Services")).to_contain_text("Deactivated")
    expect(page.get_by_role("table")).not_to_contain_text("payroll")
    assert faults() == []
