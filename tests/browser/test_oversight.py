"""An auditor goes from the oversight report to its evidence, and prints both."""

from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.test_accessibility import WCAG


def test_an_unseen_call_leads_to_its_evidence_and_both_print(console, bench, visit):
    run = console.start("journal_gated", bench.plan(bench.call("wire", amount=4711)))
    run.decide("approve")
    assert run.ending() == "succeeded"
    [started] = [each for each in run.list("audit") if each["action"] == "effect.started"]

    page = visit("aldo", "/decisions", color_scheme="dark")
    page.get_by_role("link", name="Oversight").click()
    page.get_by_label("From").fill("2020-01-01")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".report")).to_contain_text("2020-01-01 to")
    call = page.locator("#unseen tr", has=page.locator(f'[href="/audit/{started["seq"]}"]'))
    expect(call).to_contain_text("with a token")
    assert Axe().run(page, options=WCAG).response["violations"] == []
    with page.expect_download() as saved:
        page.get_by_role("button", name="CSV").click()
    assert run.id in Path(saved.value.path()).read_text()

    page.emulate_media(media="print")
    # The width of A4 within its margins.
    page.set_viewport_size({"width": 688, "height": 1000})
    for shown in "no claim of compliance", "There is no record that":
        expect(page.get_by_text(shown)).to_be_visible()
        expect(page.locator("nav:visible, button:visible")).to_have_count(0)
        expect(page.locator("html")).to_have_css("color-scheme", "light")
        assert page.evaluate("document.documentElement.scrollWidth") <= 688
        page.goto(f"/audit/{started['seq']}")
