import json

import pytest
from playwright.sync_api import expect

from tests.support.inbox import argument, decisions_sent_by


def ask(console, bench, *amounts):
    run = console.start("batched", bench.plan([bench.call("transfer", amount=n) for n in amounts]))
    run.cards()
    return run


def showing(page, text):
    expect(page.locator("article [id^=asked-] .arguments")).to_contain_text(text)
    expect(page.locator("html")).to_have_attribute("data-connection", "open")


def test_a_reviewer_works_through_the_queue_by_keyboard_alone(console, bench, visit):
    run = ask(console, bench, 1001, 1002, 1003, 1004, 1005, 1006)
    page = visit("rosa")
    keys = page.keyboard
    keys.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Next and previous card")
    keys.press("a")
    keys.press("Escape")

    keys.press("r")
    keys.type("a draft, jks")
    keys.press("Escape")
    keys.press("j")
    showing(page, "1002")
    keys.press("k")
    showing(page, "1001")
    keys.press("r")
    expect(page.get_by_label("Reason")).to_have_value("a draft, jks")
    keys.press("Control+Enter")

    showing(page, "1002")
    keys.press("e")
    keys.press("Tab")
    keys.type("22")
    expect(page.locator(".diff ins")).to_have_text("22")
    expect(page.locator(".diff del")).to_have_text("1002")
    keys.press("Escape")
    keys.press("a")
    expect(argument(page, "amount")).to_be_visible()
    keys.press("Control+Enter")

    showing(page, "1003")
    keys.press("s")
    keys.type("paid in cash")
    keys.press("Control+Enter")
    showing(page, "1004")
    keys.press("a")

    showing(page, "1005")
    keys.press("x")
    keys.press("j")
    showing(page, "1006")
    keys.press("x")
    keys.press("Shift+A")
    expect(page.get_by_role("heading", name="Approve 2 cards?")).to_be_visible()
    expect(page.get_by_label("Reason")).to_be_focused()
    keys.press("Enter")
    expect(page.get_by_text("Approved by rosa")).to_have_count(2)
    assert "a draft, jks" in "".join(run.results())
    assert sorted(bench.read()) == ["moved 1004", "moved 1005", "moved 1006", "moved 22"]


@pytest.mark.parametrize("how", ["held", "doubled"])
def test_a_held_or_doubled_key_does_not_decide_the_next_card(console, bench, visit, how):
    run = ask(console, bench, 1001, 1002)
    page = visit("rosa")
    posts = decisions_sent_by(page)
    if how == "doubled":
        # However slow this machine is, the second press comes at the same moment as the first.
        page.clock.set_fixed_time(2_000_000_000)
    page.keyboard.down("a")
    showing(page, "1002")
    if how == "doubled":
        page.keyboard.up("a")
    page.keyboard.down("a")
    page.keyboard.press("e")
    expect(argument(page, "amount")).to_be_visible()
    assert (len(posts), len(run.cards())) == (1, 1)


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_the_edit_form_is_typed_and_shows_a_line_diff(console, bench, visit, mode):
    note = "\r\n".join(f"line {n}" for n in range(30))
    call = bench.call("ship", card="c", to={"street": "Elm"}, boxes=[1, 2], note=note)
    run = console.start(f"shipping_{mode}", bench.plan(call))
    page = visit("rosa")
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("to.street").fill("Oak")
    argument(page, "boxes").fill(" 3 \n4\n")
    argument(page, "note").fill(note.replace("\r", "").replace("line 15", "changed"))
    argument(page, "day").fill("2030-12-31")
    argument(page, "speed").select_option("fast")
    argument(page, "insured").select_option("true")
    expect(page.locator(".diff")).to_contain_text("insured")
    expect(page.locator(".diff del").filter(has_text="line")).to_have_text("line 15CR")
    page.get_by_role("button", name="Run with these arguments").click()
    assert run.ending() == "succeeded"
    address, edited = {"street": "Oak", "door_code": ""}, note.replace("line 15", "changed")
    assert json.loads(bench.read()[0]) == ["c", address, [3, 4], edited, "2030-12-31", "fast", True]


def test_a_call_with_half_a_megabyte_of_text_can_be_edited(console, bench, visit):
    memo = "<p> & %\n" * 62_000
    run = console.start("batched", bench.plan(bench.call("transfer", amount=1, memo=memo)))
    page = visit("rosa")
    page.get_by_role("button", name="Edit").click()
    argument(page, "amount").fill("2")
    expect(page.locator(".diff ins")).to_have_text("2")
    page.get_by_role("button", name="Run with these arguments").click()
    assert (run.ending(), run.list("effects")[0]["args"]["memo"] == memo) == ("succeeded", True)


def test_filters_narrow_the_queue_and_stay_in_the_address(console, bench, visit):
    ask(console, bench, 1001)
    console.start("open", bench.plan(bench.call("book"))).card()
    page = visit("rosa")
    page.get_by_label("Kind").select_option("question")
    expect(page.get_by_role("article")).to_contain_text("Which city?")
    expect(page.locator(".queue li")).to_have_count(1)
    assert "kind=question" in page.url


def test_a_server_error_leaves_the_card_and_its_draft(console, bench, visit):
    ask(console, bench, 1001)
    page = visit("rosa")
    page.route("**/decision", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    page.get_by_role("button", name="Reject").click()
    page.get_by_label("Reason").fill("my reason")
    page.get_by_role("button", name="Confirm rejection").click()
    expect(page.get_by_role("article")).to_contain_text("The server answered 502")
    expect(page.get_by_label("Reason")).to_have_value("my reason")


def test_notifications_come_only_on_request_and_carry_no_arguments(console, bench, visit):
    page = visit("rosa")
    page.evaluate("""() => {
        window.shown = [];
        window.Notification = class {
            static permission = "default";
            static async requestPermission() { this.permission = "granted"; }
            constructor(title, options) { shown.push(options.body); }
        };
    }""")
    ask(console, bench, 1001)
    expect(page).to_have_title("(1) Inbox · Interlock")
    page.get_by_role("button", name="Notify me").click()
    expect(page.get_by_role("button", name="Notify me")).to_have_attribute("aria-pressed", "true")
    ask(console, bench, 1002)
    expect(page).to_have_title("(2) Inbox · Interlock")
    assert page.evaluate("shown") == ["batched asks about transfer"]
