"""Driving the inbox in a browser."""

import re

from playwright.sync_api import expect

# A request for a card, with or without a page load.
CARD_LOAD = re.compile(r"/\?(.*&)?(review|after)=")
# Longer than a key waits to see whether it stands alone, and than a new card takes to count.
_QUIET_MS = 700


def ask(console, bench, *amounts, agent="batched"):
    """The cards of one run that wants to transfer each amount, oldest first."""
    calls = [bench.call("transfer", amount=amount) for amount in amounts]
    return console.start(agent, bench.plan(calls)).cards()


def statuses(console, cards):
    return [console.api("GET", f"reviews/{card['id']}")["status"] for card in cards]


def showing(page, card):
    expect(page.locator(f"#card-{card['id']}")).to_be_visible()


def argument(page, name):
    """Its field in the edit form. The grant's form has a tick box of the same name."""
    return page.locator("form[id^=edit-] .field:has([data-argument])").get_by_label(name)


def stay_quiet(page):
    """Silence is part of the input here. It is timed by the page, whose timers fire in order."""
    page.evaluate("ms => new Promise(done => setTimeout(done, ms))", _QUIET_MS)


def type_at_once(page, text):
    """With no gap in which a busy machine could make one of its letters stand alone."""
    page.evaluate(
        """text => [...text].forEach(key => document.activeElement.dispatchEvent(
            new KeyboardEvent("keydown", {key, bubbles: true, cancelable: true})))""",
        text,
    )


def decisions_sent_by(page):
    """A list that gains a review's id for each decision that the page sends."""
    sent = []

    def record(request):
        if request.url.endswith("/decision"):
            sent.append(request.url.split("/")[-2])

    page.on("request", record)
    return sent


def hold_card_loads(page):
    """A list that gains each request for a card, which waits until the test lets it go on."""
    held = []
    page.route(CARD_LOAD, lambda route: held.append(route))
    return held


def wait_in(page, look):
    """Waits for a condition, while Playwright goes on handling the page's events."""
    for _ in range(1000):
        if look():
            return
        page.wait_for_timeout(20)
    raise AssertionError("The condition never came true.")
