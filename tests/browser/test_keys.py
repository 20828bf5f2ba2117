"""A key or a click decides a card only if it was meant for that card."""

from playwright.sync_api import expect

from tests.support.inbox import (
    ask,
    decisions_sent_by,
    hold_card_loads,
    showing,
    statuses,
    stay_quiet,
    type_at_once,
    wait_in,
)


def note(page):
    return page.locator(".note")


def test_typing_goes_on_into_the_draft_when_its_card_closes(console, bench, visit):
    [decided], [cancelled], [other] = (ask(console, bench, amount) for amount in (1, 2, 3))
    page = visit("rosa")
    sent = decisions_sent_by(page)
    closings = [
        (decided, "Approved by remy", lambda: console.decide(decided, "approve", who="remy")),
        (cancelled, "Withdrawn", lambda: console.api("POST", f"runs/{cancelled['run_id']}/cancel")),
    ]
    for card, banner, close in closings:
        showing(page, card)
        page.keyboard.type("rNo. ")
        close()
        expect(page.get_by_role("article")).to_contain_text(banner)
        page.keyboard.type("Just ask a manager")
        expect(page.get_by_label("Reason")).to_have_value("No. Just ask a manager")
        expect(page.get_by_role("button", name="Confirm rejection")).to_be_disabled()
        page.keyboard.press("Control+Enter")
        expect(note(page)).to_contain_text("nothing was sent")
        page.keyboard.press("Escape")
        page.keyboard.press("j")
    showing(page, other)
    assert sent == []


def test_text_without_a_field_fires_no_shortcut_until_escape(console, bench, visit):
    first, second = ask(console, bench, 100, 200, agent="fickle_batched")
    page = visit("rosa")
    sent = decisions_sent_by(page)
    page.keyboard.press("x")
    for text, why in [
        ("s", "This card takes no response"),
        ("a manager should see this", "looked like text"),
        ("Ask finance", "looked like text"),
        ("well", "looked like text"),
        (["Process"], "looked like text"),
    ]:
        type_at_once(page, text)
        # However long the writer thinks, the next word is still text.
        stay_quiet(page)
        page.keyboard.type("ja")
        expect(note(page)).to_contain_text(why)
        expect(note(page)).to_contain_text("Keys are paused")
        page.keyboard.press("Escape")
        expect(note(page)).to_be_hidden()
    stay_quiet(page)
    showing(page, first)
    assert sent == []

    page.keyboard.press("a")
    showing(page, second)
    assert sent == [first["id"]]


def test_enter_and_space_in_a_sentence_send_nothing(console, bench, visit):
    [card] = ask(console, bench, 1)
    page = visit("rosa")
    sent = decisions_sent_by(page)
    page.keyboard.type("everything is fine\n")
    expect(note(page)).to_have_text("Press Ctrl+Enter to send this form.")
    page.get_by_role("button", name="Discard changes").click()
    for path in ("/", f"/runs/{card['run_id']}"):
        page.goto(path)
        page.get_by_role("button", name="Approve").focus()
        page.keyboard.type("not this one\n")
        stay_quiet(page)
        assert sent == []
    page.keyboard.press("Escape")
    page.keyboard.press("Space")
    wait_in(page, lambda: statuses(console, [card]) == ["decided"])


def test_moves_load_no_page_and_only_the_last_one_counts(console, bench, visit):
    first, second, third = cards = ask(console, bench, 1, 2, 3)
    page = visit("rosa")
    page.evaluate("window.samePage = true")
    sent, held = decisions_sent_by(page), hold_card_loads(page)
    page.keyboard.press("j")
    stay_quiet(page)
    page.keyboard.press("a")
    expect(note(page)).to_have_text("The next card is still loading.")
    page.get_by_role("button", name="Approve").click()
    expect(note(page)).to_contain_text("nothing was decided")
    page.keyboard.press("j")
    wait_in(page, lambda: len(held) == 2)
    held[1].continue_()
    showing(page, third)
    held[0].continue_()
    page.unroute_all()
    stay_quiet(page)
    showing(page, third)
    assert (sent, third["id"] in page.url) == ([], True)

    # The socket has followed, and so do Back and Forward.
    console.decide(third, "reject", who="remy")
    expect(page.get_by_role("article")).to_contain_text("Rejected by remy")
    page.keyboard.press("k")
    showing(page, second)
    page.go_back()
    showing(page, third)
    page.go_back()
    showing(page, first)
    assert page.evaluate("window.samePage")
    assert statuses(console, cards) == ["pending", "pending", "decided"]


def test_a_move_that_fails_says_so_and_leaves_the_card(console, bench, visit):
    first, _ = ask(console, bench, 1, 2)
    page = visit("rosa")
    held = hold_card_loads(page)
    page.keyboard.press("j")
    wait_in(page, lambda: held)
    held[0].abort()
    expect(note(page)).to_contain_text("could not be loaded")
    expect(page.locator(f"#queued-{first['id']} a")).to_have_attribute("aria-current", "true")


def test_a_decision_that_is_answered_after_a_move_is_still_reported(console, bench, visit):
    _, second, third = ask(console, bench, 1, 2, 3)
    page = visit("rosa")
    held = []
    page.route("**/decision", lambda route: held.append(route))
    for card in (second, third):
        page.get_by_role("button", name="Approve").click()
        page.keyboard.press("j")
        showing(page, card)
    held[0].continue_()
    expect(page.locator(".toast").last).to_have_text("Approved: transfer")
    showing(page, third)
    console.decide(second, "reject", who="remy")
    held[1].continue_()
    expect(note(page)).to_contain_text("did not go through")
    showing(page, third)


def test_after_a_skipped_card_comes_the_one_after(console, bench, visit):
    first, second, third = ask(console, bench, 1, 2, 3)
    page = visit("rosa")
    page.keyboard.press("j")
    for card in (second, third):
        showing(page, card)
        stay_quiet(page)
        page.keyboard.press("a")
    showing(page, first)
    assert statuses(console, [first, second, third]) == ["pending", "decided", "decided"]


# Acts in the same instant as the change that brings `selector` onto the page.
ON_ARRIVAL = """([selector, byKey]) => new MutationObserver((_, observer) => {
    const card = document.querySelector(selector);
    if (!card) return;
    observer.disconnect();
    if (byKey) return card.dispatchEvent(new KeyboardEvent("keydown", {key: "a", bubbles: true}));
    const button = document.querySelector(".approve:enabled");
    button.dispatchEvent(new PointerEvent("pointerdown", {bubbles: true}));
    button.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1}));
}).observe(document.body, {childList: true, subtree: true})"""


def test_a_card_that_has_only_just_arrived_takes_no_key_or_click(console, bench, visit):
    page = visit("rosa")
    sent = decisions_sent_by(page)
    for by_key in (True, False):
        page.goto("/")
        page.evaluate(ON_ARRIVAL, ["article", by_key])
        [card] = ask(console, bench, 1)
        expect(note(page)).to_contain_text("only just appeared")
        stay_quiet(page)
        assert sent == []
        console.decide(card, "reject")


def test_a_card_that_slides_under_the_pointer_on_a_runs_page_takes_no_click(console, bench, visit):
    first, second, third = cards = ask(console, bench, 1, 2, 3)
    page = visit("rosa", f"/runs/{first['run_id']}", viewport={"width": 1280, "height": 2400})
    sent = decisions_sent_by(page)
    page.evaluate(ON_ARRIVAL, [f"#run-cards > #card-{second['id']}:first-child", False])
    console.decide(first, "reject", who="rosa")
    expect(note(page)).to_contain_text("appeared or moved")
    page.locator(f"#card-{second['id']}").get_by_role("button", name="Approve").dblclick()
    expect(page.locator(f"#card-{second['id']}")).to_be_hidden()
    assert (sent, statuses(console, cards)) == ([second["id"]], ["decided", "decided", "pending"])
    showing(page, third)


def test_a_page_from_the_back_forward_cache_decides_nothing_until_it_has_reloaded(
    console, bench, visit
):
    ask(console, bench, 1)
    page = visit("rosa")
    sent = decisions_sent_by(page)
    page.evaluate("dispatchEvent(new PageTransitionEvent('pagehide', {persisted: true}))")
    page.keyboard.press("a")
    page.get_by_role("button", name="Approve").click()
    stay_quiet(page)
    with page.expect_navigation():
        page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    assert sent == []
