import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.test_accessibility import BROKEN_WORDS, WCAG

DRAFT = '[[rules]]\nname = "nothing"\ntool = "transfer"\nthen = "{}"\n'


@pytest.fixture
def console(ruled):
    ruled.sql("DELETE FROM interlock_cache")
    return ruled


def flaws(page):
    found = [each["id"] for each in Axe().run(page, options=WCAG).response["violations"]]
    is_too_wide = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return found + page.evaluate(BROKEN_WORDS) + ["too wide"] * is_too_wide


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 375)])
def test_a_reviewer_reads_the_rules_and_tries_a_draft(console, visit, bench, scheme, width):
    console.start("open", bench.plan(bench.call("transfer", amount=41))).ending()
    page = visit("rosa", "/rules", color_scheme=scheme, viewport={"width": width, "height": 900})
    expect(page.locator("li", has_text="a hundred at most")).to_contain_text("has used")
    assert flaws(page) == []
    page.get_by_role("link", name="Version 1", exact=True).click()
    expect(page.locator(".toml")).to_contain_text("never this much")
    assert flaws(page) == []
    page.goto("/rules/draft")
    for verdict, words in ("denny", "Did you mean 'deny'"), ("deny", "would have changed"):
        page.get_by_label("A draft of").fill(DRAFT.format(verdict))
        page.get_by_role("button", name="Try it on past calls").click()
        expect(page.get_by_text(words)).to_be_visible()
        assert flaws(page) == []
