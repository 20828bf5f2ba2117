import re

import pytest
from playwright.sync_api import expect

from tests.support.inbox import argument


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
    argument(rosa, "amount").fill("20000")
    expect(rosa.get_by_text("denies these arguments")).to_be_visible()
    argument(rosa, "amount").fill("1500")
    rosa.get_by_role("button", name="Send these arguments").click()
    expect(rosa.locator(".toast").last).to_contain_text("is counted")
    expect(remy.locator(".terms")).to_contain_text("rosa, who edited it")
    expect(remy.locator(".edited ins")).to_have_text("1500")
    remy.locator("article").get_by_role("button", name="Approve").click()
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 1500"])
    expect(remy.locator(".toast").last).to_have_text(
        "Edited by rosa and approved by remy: transfer"
    )
    remy.goto(path)
    expect(remy.locator(".banner.closed")).to_contain_text("Edited by rosa and approved by remy")


def test_a_card_counts_down_and_asks_for_the_reason(console, visit, bench):
    run = console.start("open", bench.plan(bench.call("transfer", amount=600)))
    page = visit("rosa", f"/?review={run.card()['id']}")
    left = page.locator("article time[data-countdown]").last
    expect(left).to_have_text(re.compile(r"in 59 min \d+ s"))
    expect(left).not_to_have_text(left.inner_text())
    # The rule escalates after 4 s. That moves the buttons, and a click just then is ignored.
    expect(page.locator(".terms")).to_contain_text("Escalated to managers")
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


def two_person_card(console, bench, **args):
    run = console.start("open", bench.plan(bench.call("transfer", amount=2000, **args)))
    return run, run.card()


def test_untouched_fields_follow_a_colleagues_edit(console, visit, bench):
    run, card = two_person_card(console, bench)
    # The colleague's edit counts as read only while it is on screen, with the form below it.
    page = visit("rosa", f"/?review={card['id']}", viewport={"width": 1280, "height": 1400})
    page.get_by_role("button", name="Edit").click()
    argument(page, "memo").press_sequentially("for ")
    console.decide(card, "edit", who="remy", args=card["args"] | {"amount": 1500})
    expect(argument(page, "amount")).to_have_value("1500")
    page.keyboard.type("March")
    expect(page.locator("form .diff .name")).to_have_text("memo")
    page.get_by_role("button", name="Send these arguments").click()
    expect(page.locator(".toast").last).to_contain_text("is counted")
    console.decide(card, "approve", who="remy", version=3)
    assert run.ending() == "succeeded"
    assert run.list("effects")[0]["args"] == card["args"] | {"amount": 1500, "memo": "for March"}


def test_an_edit_that_never_reached_the_page_is_not_approved(console, visit, bench):
    run, card = two_person_card(console, bench)
    page = visit("rosa", f"/?review={card['id']}")
    page.route_web_socket("**/ws?*", lambda socket: None)
    page.reload()
    console.decide(card, "edit", who="remy", args=card["args"] | {"amount": 9000})
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("You saw version 1")).to_be_visible()
    expect(page.locator(".edited ins")).to_have_text("9000")
    assert bench.read() == []
    run.cancel()


def test_an_edit_that_arrives_out_of_sight_is_shown_before_it_counts(console, visit, bench):
    run, card = two_person_card(console, bench)
    page = visit("rosa", f"/?review={card['id']}", viewport={"width": 1280, "height": 200})
    approve = page.get_by_role("article").get_by_role("button", name="Approve")
    console.decide(card, "edit", who="remy", args=card["args"] | {"amount": 9000})
    expect(page.get_by_role("article")).to_contain_text("This call was edited by remy")
    expect(page.locator(".edited")).not_to_be_in_viewport()
    page.keyboard.press("a")
    expect(page.get_by_text("Read it again before you decide")).to_be_visible()
    expect(page.locator(".edited")).to_be_in_viewport()
    assert bench.read() == []
    page.wait_for_function("() => sightOf(document.querySelector('article')).unreadMs <= 0")
    approve.click()
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 9000"])
