import re

import pytest
from playwright.sync_api import expect


@pytest.fixture
def console(ruled):
    ruled.sql("DELETE FROM interlock_cache")
    return ruled


def test_an_edit_by_one_approver_is_seen_by_the_other_before_it_counts(console, visit, bench):
    run = console.start("open", bench.plan(bench.call("transfer", amount=2000)))
    path = f"/?review={run.card()['id']}"
    rosa, remy = visit("rosa", path), visit("remy", path)
    expect(remy.locator(".terms")).to_contain_text("2 approvals from finance, not by the requester")
    rosa.get_by_role("button", name="Edit").click()
    rosa.get_by_label("amount").fill("20000")
    expect(rosa.get_by_text("denies these arguments")).to_be_visible()
    rosa.get_by_label("amount").fill("1500")
    rosa.get_by_role("button", name="Send these arguments").click()
    expect(rosa.locator(".toast")).to_contain_text("is counted")
    expect(remy.locator(".terms")).to_contain_text("rosa, who edited it")
    remy.get_by_role("button", name="Approve").first.click()
    expect(remy.get_by_text("Read it again before you decide")).to_be_visible()
    assert bench.read() == []
    remy.locator("article").get_by_role("button", name="Approve").click()
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 1500"])


def test_a_card_counts_down_and_asks_for_the_reason(console, visit, bench):
    run = console.start("open", bench.plan(bench.call("transfer", amount=600)))
    page = visit("rosa", f"/?review={run.card()['id']}")
    left = page.locator("article time[data-countdown]").last
    expect(left).to_have_text(re.compile(r"in 59 min \d+ s"))
    expect(left).not_to_have_text(left.inner_text())
    page.keyboard.press("a")
    page.get_by_role("button", name="Confirm approval").click()
    expect(page.get_by_text("asks for your reason")).to_be_visible()
    page.get_by_role("textbox", name="Your reason").fill("Checked the invoice")
    page.get_by_role("button", name="Confirm approval").click()
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 600"])


def test_a_quorum_that_cannot_be_reached_is_a_warning_on_the_card_and_the_agents(
    console, visit, bench
):
    run = console.start("open", bench.plan(bench.call("hold")))
    page = visit("ana", f"/?review={run.card()['id']}")
    expect(page.get_by_text("leaves this to the group board")).to_be_visible()
    expect(page.locator("article").get_by_role("button", name="Approve")).to_be_disabled()
    expect(page.get_by_text("and nobody can approve")).to_be_visible()
    page.goto("/agents")
    expect(page.get_by_text('The rule "the board" needs 3 approvals')).to_be_visible()
