import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support import receivers
from tests.support.console import eventually, free_port
from tests.support.consoles import project


@pytest.fixture(scope="module")
def web():
    with receivers.Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def own(consoles, web):
    variables = receivers.Mailbox().variables | {
        "INTERLOCK_NOTIFY_CHAT": f"json://{web.host}/chat",
        "INTERLOCK_NOTIFY_LEDGER": f"http://{web.host}/ledger/t0ken",
        "INTERLOCK_NOTIFY_SLOW": f"http://127.0.0.1:{free_port()}/t0ken",
        "INTERLOCK_NOTIFY_HANDOVERS": f"http://{web.host}/handovers",
        "INTERLOCK_NOTIFY_SECRET": receivers.SECRET,
    }
    config = project("notify_project")
    with consoles.own("notifications", config, **variables) as up:
        yield up


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 375)])
def test_an_admin_sees_failures_and_clears_them(console, bench, web, visit, scheme, width):
    console.sql("DELETE FROM interlock_delivery")
    console.sql("DELETE FROM interlock_endpoint")
    web.answers["ledger"] = 410
    page = visit("ana", "/runs", color_scheme=scheme, viewport={"width": width, "height": 900})
    console.start("stuck", bench.plan(bench.call("transfer", amount=7))).card()
    sign = page.locator("#failing")
    expect(sign).to_have_text("2")
    # So that no try is under way when Dismiss is pressed.
    put_off = (
        "UPDATE interlock_delivery SET due_at = now() + interval '1 hour' "
        "WHERE destination = 'slow' AND claim IS NULL RETURNING 1"
    )
    eventually(lambda: console.sql(put_off))
    expect(sign).to_be_in_viewport()
    sign.click()
    ledger, slow = (page.get_by_role("row").filter(has_text=f"to {n}") for n in ("ledger", "slow"))
    expect(ledger).to_contain_text("The receiver answered 410.")
    expect(slow).to_contain_text("It refused the connection.")
    assert "t0ken" not in page.content()
    wcag = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]}
    assert Axe().run(page, options=wcag).response["violations"] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.screenshot(path=console.folder / f"{scheme}.png")
    web.answers.clear()
    ledger.get_by_role("button", name="Retry").click()
    expect(ledger).to_contain_text("Sent")
    slow.get_by_role("button", name="Dismiss").click()
    expect(slow).to_contain_text("Skipped")
    expect(sign).to_have_text("")
