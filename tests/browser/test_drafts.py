"""What a person has entered in a card stays, and it is plain what will be sent."""

from playwright.sync_api import expect

from tests.support.console import PASSWORD
from tests.support.inbox import argument, ask, decisions_sent_by, showing
from tests.support.shapes import ASK_USER


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_an_unsent_edit_is_pointed_out_before_an_approval(console, bench, visit):
    edited, other = ask(console, bench, 900, 1)
    page = visit("rosa")
    sent = decisions_sent_by(page)
    amount, warning = argument(page, "amount"), page.get_by_text("You have an unsent edit")
    press(page, "Edit")
    amount.fill("90")
    press(page, "Edit")
    press(page, "Approve")
    expect(warning).to_be_visible()
    expect(amount).to_be_focused()

    page.locator(f"#queued-{other['id']} a").click()
    showing(page, other)
    page.reload()
    for box in page.locator("[name=chosen]").all():
        box.check()
    press(page, "Bulk approve")
    showing(page, edited)
    expect(page.locator(".diff ins")).to_have_text("90")
    expect(warning).to_be_visible()
    assert sent == []

    press(page, "Discard changes")
    expect(amount).to_have_value("900")
    page.get_by_role("article").get_by_role("button", name="Approve").click()
    showing(page, other)
    assert console.api("GET", f"reviews/{edited['id']}")["decision"] == "approve"


def test_an_answer_outlives_a_move_and_what_is_ticked_is_what_is_sent(console, bench, visit):
    run = console.start("asking", {"result": ASK_USER})
    question = run.card()
    [other] = ask(console, bench, 1)
    page = visit("rosa")
    name = page.get_by_role("textbox", name="What is your")
    words = page.get_by_label("Another answer to: Which colour?")
    unsent = page.get_by_text("This text is not sent")
    name.fill("Ada")
    page.get_by_label("figs").check()
    page.get_by_label("red", exact=True).check()
    words.fill("teal")
    expect(page.get_by_label("In your own words")).to_be_checked()
    expect(unsent).to_be_hidden()
    page.get_by_label("blue").check()
    expect(unsent).to_be_visible()

    for card in (other, question):
        page.locator(f"#queued-{card['id']} a").click()
        showing(page, card)
    expect(name).to_have_value("Ada")
    page.reload()
    expect(words).to_have_value("teal")
    expect(unsent).to_be_visible()
    press(page, "Respond")
    assert run.ending() == "succeeded"
    assert run["output"]["result"] == {"answers": ["Ada", "blue", '["figs"]', ""]}


def test_the_form_for_a_call_that_did_not_happen_follows_its_run(console, bench, visit):
    run = console.start("journal", bench.plan(bench.call("pay", amount=1, script="timeout")))
    page = visit("otto", f"/?review={run.card()['id']}")
    press(page, "It did not happen")
    page.keyboard.type("Not in ")
    expect(page.get_by_role("button", name="Run it again")).to_be_visible()
    run.cancel()
    expect(page.get_by_text("Its run has ended, so nothing runs now.")).to_be_visible()
    page.keyboard.type("the ledger")
    expect(page.get_by_label("How you checked")).to_have_value("Not in the ledger")
    press(page, "Record as not done")
    expect(page.locator(".toast").last).to_contain_text("nothing runs")
    assert run.effects() == [("pay", "failed")]


def test_an_old_tab_sends_its_draft_only_as_the_person_it_names(console, bench, visit):
    [card] = ask(console, bench, 5)
    page = visit("rosa")
    press(page, "Reject")
    page.get_by_role("textbox", name="Reason").fill("Not ours")
    other_tab = page.context.new_page()

    def change_to(name):
        other_tab.goto("/account")
        press(other_tab, "Sign out")
        other_tab.get_by_label("Username").fill(name)
        other_tab.get_by_label("Password").fill(PASSWORD)
        press(other_tab, "Sign in")
        expect(other_tab.locator(".who")).to_contain_text(name)

    change_to("remy")
    press(page, "Confirm rejection")
    expect(page.get_by_text("now signed in as remy, so nothing was done")).to_be_visible()
    assert console.api("GET", f"reviews/{card['id']}")["status"] == "pending"

    change_to("rosa")
    press(page, "Confirm rejection")
    expect(page.get_by_text("Rejected: transfer")).to_be_visible()
    decided = console.api("GET", f"reviews/{card['id']}")
    assert (decided["decided_by"], decided["message"]) == ("rosa", "Not ours")
