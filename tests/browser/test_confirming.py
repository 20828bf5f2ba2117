"""Forms that are sent twice, and confirmations that have gone stale, in a real browser."""

import re

import psycopg
import pytest
from playwright.sync_api import expect

from tests.support.console import PASSWORD, eventually


@pytest.fixture
def console(ruled):
    ruled.sql("DELETE FROM interlock_cache")
    return ruled


def test_a_bulk_approval_is_shown_again_and_its_results_outlast_reload_and_back(
    console, bench, visit
):
    run = console.start("open", bench.plan([bench.call("transfer", amount=n) for n in (2000, 600)]))
    cards = run.cards()
    page = visit("rosa")
    for card in cards:
        page.locator(f"#pick-{card['id']}").check()
    page.get_by_role("button", name="Bulk approve").click()
    expect(page.get_by_text("waits for 1 more")).to_be_visible()
    [large] = [card for card in cards if card["args"]["amount"] == 2000]
    console.decide(large, "edit", who="remy", args=large["args"] | {"amount": 1500})
    page.get_by_label("Reason").fill("Invoices seen")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").filter(has_text="A card has changed")).to_be_focused()
    expect(page.get_by_label("Reason")).to_have_value("Invoices seen")
    assert [card["status"] for card in run.list("reviews")] == ["pending"] * 2

    page.get_by_role("button", name="Confirm").dblclick()
    expect(page).to_have_url(re.compile("/results/"))
    page.reload()
    expect(page.locator(".status.succeeded")).to_have_count(2)
    expect(page.get_by_text("Edited by remy and approved by rosa")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("Nothing here is left for you to decide")).to_be_visible()
    assert (run.ending(), sorted(bench.read())) == ("succeeded", ["moved 1500", "moved 600"])


def test_the_results_of_a_cancel_come_to_say_cancelled(console, bench, visit):
    run = console.start("open", bench.plan(bench.call("resist", by="gil")))
    bench.pids()
    page = visit("otto", "/runs")
    page.locator(f"#pick-{run.id}").check()
    page.get_by_role("button", name="Cancel selected").click()
    expect(page.get_by_role("heading", name="Cancel 1 run?")).to_be_visible()
    worker = console.part("worker")
    worker.suspend()
    try:
        page.get_by_role("button", name="Confirm").click()
        expect(page.locator("#live .status")).to_have_text("Cancelling")
        expect(page.locator("html")).to_have_attribute("data-connection", "open")
    finally:
        worker.resume()
    expect(page.locator("#live .status")).to_have_text("Cancelled")


def test_a_form_that_is_sent_again_shows_the_same_token(console, visit):
    page = visit("aldo", "/account")
    shown = set()
    for _ in range(2):
        with page.expect_response("**/account/tokens") as sent:
            page.get_by_label("What the new token is for").press("Enter")
        shown.add(re.search(r"ilk_[\w-]+", sent.value.text())[0])
    [secret] = shown
    expect(page.get_by_text(secret)).to_be_visible()


def test_a_sign_in_whose_first_request_the_browser_abandons_works_once(console, browser):
    def sign_ins():
        query = "SELECT count(*) FROM interlock_auditentry WHERE action = 'person.signed_in'"
        return console.sql(query)[0][0]

    before = sign_ins()
    page = browser.new_page()
    page.goto(f"{console.url}/runs")
    page.get_by_label("Username").fill("quinn")
    page.get_by_label("Password").fill(PASSWORD)
    with psycopg.connect(console.database_url) as slow:
        slow.execute("LOCK TABLE django_session IN EXCLUSIVE MODE")
        # Playwright cannot act on a page that is navigating, so the page sends both by itself.
        with page.expect_event("requestfailed"):
            page.evaluate("""() => {
                for (const ms of [0, 1000]) setTimeout(() => document.forms[0].submit(), ms);
            }""")
        eventually(lambda: sign_ins() > before)
    expect(page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()
    assert sign_ins() == before + 1
