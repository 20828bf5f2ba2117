import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import chromium
from tests.support.console import PASSWORD

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def playwright():
    """Per module: it keeps an event loop running, in which Django refuses to query."""
    with sync_playwright() as started:
        yield started


@pytest.fixture
def browser(playwright):
    """Per test: closing a context can hang for ever, while a browser that hangs gets killed."""
    launched = playwright.chromium.launch(
        executable_path=chromium.on_machine(), args=chromium.FLAGS
    )
    yield launched
    launched.close()


@pytest.fixture
def own(browsed):
    return browsed


@pytest.fixture
def console(own):
    """With an empty inbox, and no sign-ins counted against the next test."""
    yield own
    own.wait_until_ready()
    own.sql("DELETE FROM interlock_cache")
    for review in own.api("GET", "reviews", params={"status": "pending"})["items"]:
        if review["kind"] == "unknown_outcome":
            own.decide(review, "give_up", who="otto")
        else:
            own.api("POST", f"runs/{review['run_id']}/cancel")


@pytest.fixture
def visit(console, browser):
    """Signs a person in, in a browser of their own. A script error or a CSP breach fails.

    Checking a password is slow on purpose, so a person's first browser in each test goes on with
    their session from an earlier test, if that has not ended.
    """
    complaints, earlier = [], dict(console.cookies)

    def open_as(name, path=None, password=PASSWORD, **options):
        context = browser.new_context(base_url=console.url, **options)
        context.add_cookies(earlier.pop(name, []))
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("console", lambda m: "Content Security" in m.text and complaints.append(m.text))
        page.goto(path or "/")
        if "/accounts/login/" in page.url:
            page.get_by_label("Username").fill(name)
            page.get_by_label("Password").fill(password)
            page.get_by_role("button", name="Sign in").click()
        expect(page.locator("html")).to_have_attribute("data-connection", "open")
        console.cookies[name] = context.cookies()
        return page

    yield open_as
    assert complaints == []
