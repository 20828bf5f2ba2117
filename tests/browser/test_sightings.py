"""A card counts as shown once it is on screen, and not before."""

from playwright.sync_api import expect

from tests.support.inbox import wait_in

HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""
# An observer that is made now is told after the page's own.
LOOKED = """() => new Promise(done => {
    new IntersectionObserver(() => setTimeout(done)).observe(document.querySelector("article"));
})"""


def sightings(run):
    return [each for each in run.list("audit") if each["action"] == "review.shown"]


def reports_of(page):
    sent = []
    page.on("request", lambda request: request.url.endswith("/shown") and sent.append(request))
    return sent


def test_a_card_that_arrives_in_a_hidden_tab_is_seen_when_the_tab_is(console, bench, visit):
    page = visit("rosa")
    sent = reports_of(page)
    page.evaluate(HIDDEN, True)
    run = console.start("batched", bench.plan(bench.call("transfer", amount=5)))
    expect(page.locator("article")).to_be_visible()
    page.evaluate(LOOKED)
    assert (sent, sightings(run)) == ([], [])
    page.evaluate(HIDDEN, False)
    wait_in(page, lambda: sightings(run))
    [seen] = sightings(run)
    assert seen["actor"] == "rosa"


def test_a_card_below_the_fold_is_seen_when_it_is_scrolled_to(console, bench, visit):
    run = console.start("batched", bench.plan(bench.call("transfer", amount=5)))
    run.card()
    page = visit("rosa", "/account", viewport={"width": 375, "height": 260})
    sent = reports_of(page)
    page.goto("/")
    page.evaluate(LOOKED)
    assert (sent, sightings(run)) == ([], [])
    page.locator("article .call").scroll_into_view_if_needed()
    wait_in(page, lambda: sightings(run))


def test_a_key_that_is_quicker_than_the_report_still_has_its_card(console, bench, visit):
    run = console.start("batched", bench.plan(bench.call("transfer", amount=4711)))
    page = visit("rosa", "/account")
    page.route("**/shown", lambda route: route.abort())
    page.goto(f"/?review={run.card()['id']}")
    page.keyboard.press("a")
    wait_in(page, lambda: sightings(run))
    [seen] = sightings(run)
    assert run.ending() == "succeeded"
    [decided] = [each for each in run.list("audit") if each["action"] == "review.decided"]
    assert decided["detail"]["shown"] == seen["seq"]
    evidence = visit("aldo", f"/audit/{decided['seq']}")
    expect(evidence.locator(".saw")).to_contain_text("4711")
