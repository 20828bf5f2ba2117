"""A run's page while steps arrive, some of them very long."""

import pytest
from playwright.sync_api import expect

from tests.support.consoles import project

STEPS = "[...document.querySelectorAll('#timeline > li')].map(step => step.id)"


@pytest.fixture(scope="module")
def console(consoles, tmp_path_factory):
    with consoles.in_folder(tmp_path_factory.mktemp("bulky"), project("bulky_project")) as up:
        yield up


def start(console, *words, after=None):
    said = {"role": "user", "content": " ".join(map(str, words))}
    return console.start("bulky", {"messages": [said]}, after=after)


def listen(page, run):
    """Loads the run's page. The list fills with what is pushed to it."""
    pushed = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda f: pushed.append(f)))
    page.goto(f"/runs/{run.id}")
    expect(page.locator("html")).to_have_attribute("data-connection", "open")
    return pushed


def has_succeeded(page):
    expect(page.locator("#run-status")).to_have_text("Succeeded", timeout=90_000)
    expect(page.locator("#timeline > li").last).to_contain_text("Succeeded")


def is_as_after_a_reload(page):
    shown = page.evaluate(STEPS)
    page.reload()
    return shown == page.evaluate(STEPS)


def test_a_result_of_20_mb_is_loaded_only_on_request(console, bench, visit):
    page, run = visit("otto", "/runs"), start(console, bench.folder / "go", 20_000_000)
    pushed = listen(page, run)
    bench.touch("go")
    has_succeeded(page)
    expect(page.get_by_text("This is the start of 20,000,000 characters.")).to_be_visible()
    start(console, "Thanks", after=run)
    expect(page.get_by_text("Later on this thread")).to_be_visible()
    assert sum(len(each.encode()) for each in pushed) < 100_000
    assert len(page.request.get(page.url).body()) < 50_000
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    text = download.value.path().read_text()
    assert (len(text), text[:5], text[-4:]) == (20_000_000, "First", "last")


def test_what_is_open_selected_and_typed_outlasts_pushes_and_a_reconnect(console, bench, visit):
    first, second, third = (bench.folder / name for name in ("first", "second", "third"))
    run = start(console, 9_000, first, 20, 20, second, 30, 30, third)
    page = visit("otto", f"/runs/{run.id}")
    page.get_by_text("The first 8,000 characters").click()
    page.get_by_label("Reason for cancelling").fill("Half a thought")
    page.locator("#next-message textarea:visible").fill("And then")
    page.locator(".fold[open] > .text").evaluate("text => getSelection().selectAllChildren(text)")
    first.touch()
    expect(page.get_by_text("Started wait")).to_have_count(2)

    page.context.set_offline(True)
    page.evaluate("connection.socket.close()")
    expect(page.locator("html")).to_have_attribute("data-connection", "lost")
    second.touch()
    run.awaits(lambda: len(run.effects()) == 8)
    expect(page.get_by_text("Started wait")).to_have_count(2)
    page.context.set_offline(False)
    expect(page.get_by_text("Started wait")).to_have_count(3)
    expect(page.get_by_label("Reason for cancelling")).to_have_value("Half a thought")
    expect(page.get_by_role("link", name="Rewind")).to_have_count(0)

    third.touch()
    has_succeeded(page)
    expect(page.get_by_role("link", name="Rewind")).to_have_count(2)
    expect(page.locator("#next-message textarea:visible")).to_have_value("And then")
    assert page.locator(".fold[open]").count() == 1
    assert len(page.evaluate("getSelection().toString()")) == 8_001
    assert is_as_after_a_reload(page)


def test_a_step_that_changes_or_comes_late_takes_its_own_place(console, bench, visit):
    run = start(console, 20, 9_000, 30, bench.folder / "go")
    page = visit("otto", f"/runs/{run.id}")
    expect(page.get_by_text("Started wait")).to_be_visible()
    page.get_by_text("The first 8,000 characters").click()
    # As if the first result had been committed after the steps that follow it.
    page.locator("#timeline > li", has_text="Result of fetch").first.evaluate("li => li.remove()")
    console.sql("UPDATE interlock_message SET dropped = true WHERE run_id = %s", run.id)
    bench.touch("go")
    has_succeeded(page)
    expect(page.get_by_text("no longer in the agent's state")).to_have_count(4)
    assert page.locator(".fold[open]").count() == 1
    assert is_as_after_a_reload(page)


def test_a_page_that_lacks_a_part_asks_for_it(console, bench, visit):
    run = start(console, bench.folder / "go", bench.folder / "release")
    page = visit("otto", f"/runs/{run.id}")
    expect(page.get_by_text("Started wait")).to_be_visible()
    page.locator("#run-top").evaluate("header => header.remove()")
    bench.touch("go")
    expect(page.get_by_role("button", name="Cancel run")).to_be_visible()
    expect(page.get_by_text("Started wait")).to_have_count(2)
    assert is_as_after_a_reload(page)


def test_a_long_member_of_an_output_opens_as_plain_text(console, visit):
    run = console.start("reporting", {"size": 50_000})
    page = visit("otto", f"/runs/{run.id}")
    expect(page.locator("#output")).to_contain_text("The year")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Open the whole").click()
    expect(opened.value.locator("body")).to_have_text(run["output"]["report"])
