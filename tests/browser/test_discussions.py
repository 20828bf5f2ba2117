"""Two reviewers at one card."""

from playwright.sync_api import expect

from tests.support.inbox import ask, decisions_sent_by, showing, statuses, stay_quiet, wait_in


def comment(page, text):
    page.keyboard.press("c")
    page.keyboard.type(text)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_label("Your comment")).to_be_hidden()


def test_comments_arrive_without_moving_a_button_or_touching_a_draft(console, bench, visit):
    [card] = ask(console, bench, 1)
    rosa, remy = visit("rosa"), visit("remy")
    sent = decisions_sent_by(rosa)
    rosa.keyboard.type("chalf a ")
    place = rosa.get_by_role("button", name="Approve").bounding_box()
    for _ in range(2):
        comment(remy, "a <b>yes</b>")
    expect(rosa.get_by_role("log").get_by_text("a <b>yes</b>")).to_have_count(2)
    expect(rosa.get_by_role("link", name="2 comments")).to_be_visible()
    assert rosa.get_by_role("button", name="Approve").bounding_box() == place

    console.decide(card, "approve", who="remy", note="Seen the invoice")
    expect(rosa.get_by_role("log")).to_contain_text("Seen the invoice")
    rosa.keyboard.type("thought")
    rosa.reload()
    expect(rosa.get_by_text("Nothing is waiting for you")).to_be_visible()
    rosa.goto(f"/?review={card['id']}")
    comment(rosa, "")
    expect(remy.get_by_role("log")).to_contain_text("half a thought")
    assert sent == []


def test_a_card_that_is_handed_over_is_under_mine_and_is_approved_with_a_note(
    console, bench, visit
):
    card, _ = ask(console, bench, 1, 2)
    rosa, remy, ana = visit("rosa"), visit("remy", "/?show=mine"), visit("ana", "/?show=mine")
    for button, holder in [("Take it", 1), ("Give it back", 0), ("Take it", 1)]:
        rosa.get_by_role("button", name=button).click()
        expect(rosa.get_by_text("With you", exact=True)).to_have_count(holder)
    rosa.get_by_role("button", name="Hand over").click()
    expect(rosa.get_by_label("To a colleague")).to_be_focused()
    rosa.get_by_label("To a colleague").select_option("remy")
    rosa.get_by_role("button", name="Hand it over").click()
    expect(rosa.get_by_role("article")).to_contain_text("With remy")
    showing(remy, card)
    expect(remy.locator(".queue li")).to_have_count(1)
    expect(ana.get_by_text("No card is with you")).to_be_visible()

    remy.keyboard.type("+As agreed")
    remy.keyboard.press("Escape")
    stay_quiet(remy)
    remy.keyboard.press("a")
    expect(remy.get_by_text("You have an unsent note")).to_be_visible()
    assert statuses(console, [card]) == ["pending"]
    remy.keyboard.press("Control+Enter")
    wait_in(remy, lambda: statuses(console, [card]) == ["decided"])
    expect(rosa.get_by_role("log")).to_contain_text("As agreed")
    expect(rosa.get_by_role("button", name="Hand over")).to_be_hidden()


def test_an_unsent_comment_or_note_is_pointed_out_before_any_decision(console, bench, visit):
    card, other = ask(console, bench, 1, 2)
    page = visit("rosa")
    sent = decisions_sent_by(page)

    def click(name):
        stay_quiet(page)
        page.get_by_role("button", name=name, exact=True).click()

    def is_pointed_out(what, field):
        expect(page.get_by_text(f"You have an unsent {what}")).to_be_visible()
        expect(field).to_be_focused()

    said, note = page.get_by_label("Your comment"), page.get_by_label("Note with your approval")
    page.keyboard.type("cDo NOT do it until Friday")
    for buttons in (
        ["Approve"],
        ["Edit", "Run with these arguments"],
        ["Respond", "Send answer"],
        ["Reject", "Confirm rejection"],
    ):
        for name in buttons:
            click(name)
        is_pointed_out("comment", said)

    for what, field in [("comment", said), ("note", note)]:
        if what == "note":
            click("Add a note")
            note.fill("As agreed")
        page.locator(f"#queued-{card['id']} input").check()
        page.locator(f"#queued-{other['id']} a").click()
        showing(page, other)
        page.get_by_role("button", name="Bulk approve").click()
        showing(page, card)
        is_pointed_out(what, field)
        if what == "comment":
            click("Post")
            expect(page.get_by_role("log")).to_contain_text("Do NOT do it until Friday")
    assert sent == []
    click("Approve with this note")
    wait_in(page, lambda: statuses(console, [card]) == ["decided"])
