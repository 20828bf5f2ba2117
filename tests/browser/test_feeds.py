import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.test_accessibility import BROKEN_WORDS, WCAG
from tests.support import feeds, receivers


@pytest.fixture(scope="module")
def web():
    with receivers.Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def own(consoles, web):
    with feeds.console_for(consoles, web) as up:
        yield up


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 375)])
def test_admins_and_auditors_see_a_feed_fail_and_recover(console, bench, web, visit, scheme, width):
    def look_at(page, name):
        assert Axe().run(page, options=WCAG).response["violations"] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(BROKEN_WORDS) == []
        assert feeds.TOKEN not in page.content()
        page.screenshot(path=console.folder / f"{name}-{scheme}.png")

    options = {"color_scheme": scheme, "viewport": {"width": width, "height": 900}}
    admin = visit("ana", "/notifications", **options)
    row = admin.locator("#feeds").get_by_role("row").filter(has_text="archive")
    web.answers["archive"] = 503
    console.start("gated", bench.plan(bench.call("peek"))).ending()
    expect(row).to_contain_text("The receiver answered 503.")
    auditor = visit("aldo", "/audit", **options)
    expect(auditor.locator(".feed")).to_contain_text("The receiver answered 503.")
    look_at(admin, "notifications")
    look_at(auditor, "audit")
    web.answers.clear()
    console.sql("UPDATE interlock_feed SET due_at = now() WHERE claim IS NULL")
    expect(row).to_contain_text("Keeping up", timeout=90_000)
    auditor.goto("/decisions")
    expect(auditor.locator(".feed")).not_to_contain_text("503")
    look_at(auditor, "decisions")


def test_an_open_page_follows_the_cursor(console, visit):
    admin = visit("ana", "/notifications")
    assert console.command("audit", "export").returncode == 0
    [(head,)] = console.sql("SELECT max(seq) FROM interlock_auditentry")
    row = admin.locator("#feeds").get_by_role("row").filter(has_text="archive")
    expect(row).to_contain_text(f"entry {head}")
