import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.console import eventually

WCAG = {
    "runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"],
    "resultTypes": ["violations"],
}
# Text may break anywhere, so a column that is squeezed too far shows as a word on two lines.
BROKEN_WORDS = r"""() => {
    const found = [], range = new Range();
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const text = texts.currentNode;
        for (const word of text.data.matchAll(/(?<!\S)[A-Za-z]{2,12}(?=[.,:]?(\s|$))/g)) {
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            const parts = [...range.getClientRects()].filter(part => part.width);
            if (new Set(parts.map(part => part.top)).size > 1) found.push(word[0]);
        }
    }
    return found;
}"""


def every_page(console, bench, page):
    """Opens each in turn, with something on it, and yields its name."""
    done = console.start("journal_gated", bench.plan(bench.call("wire", amount=5)))
    done.decide("edit", args=done.card()["args"] | {"amount": 6})
    done.ending()
    rewound = console.start("journal_gated", bench.plan(bench.call("stumble", times=1)), after=done)
    rewound.ending()
    console.api("POST", f"messages/{rewound.list('messages')[0]['id']}/rewind")
    stopped = console.start("journal", bench.plan(*[bench.call("peek")] * 5, bench.call("hold")))
    bench.pids()
    page.goto("/runs")
    yield "a runaway"
    page.goto("/usage")
    yield "usage"
    stopped.cancel()
    call = bench.call("ship", card="a\u202eb", to={"street": "Elm"}, boxes=[1], note="long " * 200)
    waiting, asking = (
        console.start("shipping_batched", bench.plan(call)),
        console.start("interview", {}),
    )
    console.api("POST", "stops", json={"agent": "talker"})
    leap_days = {"agent": "open", "schedule": "0 0 * 2 MON#5", "input": bench.plan()}
    schedule = f"schedules/{console.api('POST', 'schedules', json=leap_days)['id']}"
    console.sql(
        "UPDATE interlock_schedule SET due_at = now() WHERE id = %s", schedule.split("/")[1]
    )
    eventually(lambda: console.api("GET", f"{schedule}/firings")["items"])
    decided = next(e["seq"] for e in done.list("audit") if e["action"] == "review.decided")
    paths = [
        *(f"/?review={run.card()['id']}" for run in (stopped, asking, waiting)),
        f"/?review={done.list('reviews')[0]['id']}",
        "/?tool=nothing",
        *(f"/runs/{run.id}" for run in (done, rewound, stopped, waiting)),
        *(f"/threads/{run.thread_id}" for run in (done, stopped, asking, waiting)),
        f"/messages/{done.list('messages')[0]['id']}/rewind",
        f"/effects/{done.list('effects')[0]['id']}/compensate",
        *("/unknown", "/workers", "/stop", "/agents", "/agents/journal_gated/contract"),
        *("/decisions?show=all", "/decisions?q=absent-word"),
        *("/oversight", "/oversight?since=x", "/oversight/decisions", "/oversight/unseen"),
        *("/audit", "/audit?since=x", f"/audit/{decided}", "/people", "/people/1", "/account"),
        *("/schedules", "/schedules/new", f"/{schedule}", f"/{schedule}/edit"),
        *("/nowhere", "/accounts/logout/"),
    ]
    for path in paths:
        page.goto(path)
        yield path
    console.api("POST", "stops/release", json={"agent": "talker"})
    granted = console.start(
        "batched", bench.plan(*[bench.call("transfer", amount=n) for n in (1, 2)])
    )
    granted.decide("approve", grant={"pinned": ["amount"]})
    page.goto(f"/?review={granted.card()['id']}")
    page.get_by_role("button", name="Allow for this run").click()
    expect(page.locator(".coverage")).to_be_visible()
    yield "a grant's form"
    for path in "/grants", f"/runs/{granted.id}":
        page.goto(path)
        expect(page.get_by_role("button", name="Revoke").first).to_be_visible()
        yield f"a grant on {path}"
    page.goto(paths[2])
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("to.street").fill("Oak")
    expect(page.locator(".diff")).to_be_visible()
    yield "an edit"
    page.get_by_role("button", name="Discard changes").click()
    page.keyboard.press("Escape")
    page.keyboard.press("?")
    yield "the keys"
    for path, button in (("/", "Bulk approve"), ("/runs", "Cancel selected")):
        page.goto(path)
        page.locator("[name=chosen]").first.check()
        page.get_by_role("button", name=button).click()
        expect(page.get_by_role("button", name="Confirm")).to_be_visible()
        yield button
    page.context.clear_cookies()
    page.goto("/")
    yield "signing in"


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 375)])
def test_no_page_has_a_serious_violation_or_scrolls_sideways(console, bench, visit, scheme, width):
    page = visit("ana", color_scheme=scheme, viewport={"width": width, "height": 900})
    found = []
    for name in every_page(console, bench, page):
        for violation in Axe().run(page, options=WCAG).response["violations"]:
            if violation["impact"] in ("serious", "critical"):
                found.append((name, violation["id"], violation["nodes"][0]["html"][:150]))
        if page.evaluate("document.documentElement.scrollWidth") > width:
            found.append((name, "too wide"))
        found += [(name, "broken word", word) for word in page.evaluate(BROKEN_WORDS)]
    assert found == [], "\n".join(map(str, found))
