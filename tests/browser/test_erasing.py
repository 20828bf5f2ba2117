from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.test_accessibility import WCAG


def test_an_admin_holds_releases_and_erases_a_thread_that_a_colleague_has_open(
    console, bench, visit
):
    run = console.start("batched", bench.plan(bench.call("transfer", amount=5, memo="Elm Lane")))
    run.decide("reject", message="She has left Elm Lane")
    run.ending()
    watching = [visit("otto", path) for path in (f"/runs/{run.id}", f"/threads/{run.thread_id}")]
    watching.append(visit("rosa", f"/?review={run.list('reviews')[0]['id']}"))
    for other in watching:
        expect(other.locator("main")).to_contain_text("Elm Lane")
        expect(other.get_by_role("link", name="Erase or hold")).to_have_count(0)

    page = visit("ana", f"/runs/{run.id}")
    page.get_by_role("link", name="Erase or hold").click()
    page.get_by_label("Reason for the hold").fill("Case 17")
    page.wait_for_load_state()
    page.get_by_role("button", name="Place a hold").dblclick()
    expect(page.locator("#erase")).to_contain_text("under a legal hold")
    expect(page.get_by_role("button", name="Erase this thread")).to_have_count(0)
    page.get_by_label("Reason for the release").fill("Closed")
    page.get_by_role("button", name="Release the hold").click()
    page.get_by_label("Reason for the erasure").fill("Request 2041")
    page.wait_for_load_state()
    page.get_by_label("I understand").check()
    assert Axe().run(page, options=WCAG).response["violations"] == []
    page.get_by_role("button", name="Erase this thread").dblclick()

    expect(page.locator("#thread")).to_contain_text("ana erased this thread")
    assert [entry["action"] for entry in run.list("audit")].count("thread.erased") == 1
    for other in watching:
        expect(other.locator("main")).not_to_contain_text("Elm Lane")
        expect(other.locator("main")).to_contain_text("erased")
