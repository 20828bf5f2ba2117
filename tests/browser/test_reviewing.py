from playwright.sync_api import expect

from tests.support.console import eventually, kill
from tests.support.inbox import argument


def ask(console, bench, *amounts, **args):
    calls = [bench.call("transfer", amount=amount, **args) for amount in amounts]
    run = console.start("batched", bench.plan(calls))
    run.cards()
    return run


def press(page, name):
    page.get_by_role("article").get_by_role("button", name=name).click()


def test_a_card_reaches_idle_pages_is_decided_and_changes_for_the_other(console, bench, visit):
    rosa, remy = visit("rosa"), visit("remy")
    sockets = []
    rosa.on("websocket", lambda socket: sockets.append(socket))
    expect(rosa.get_by_text("Nothing is waiting for you")).to_be_visible()
    # The idleness is what is tested: some channel layers drop a socket after 5 s of it.
    rosa.wait_for_timeout(10_000)

    run = ask(console, bench, 900)
    for page in (rosa, remy):
        expect(page.get_by_role("article")).to_contain_text("900")
        expect(page).to_have_title("(1) Inbox · Interlock")
    assert sockets == []
    press(rosa, "Approve")
    expect(remy.get_by_role("article")).to_contain_text("Approved by rosa")
    expect(remy.get_by_role("button", name="Approve")).to_be_disabled()
    expect(rosa.get_by_text("Nothing is waiting for you")).to_be_visible()
    assert run.results() == bench.read() == ["moved 900"]


def test_a_bad_edit_is_explained_beside_its_field_and_then_mended(console, bench, visit):
    run = ask(console, bench, 900, memo="line one\r\nline two\n")
    page = visit("rosa")
    press(page, "Edit")
    argument(page, "amount").fill("1,000")
    press(page, "Run with these arguments")
    expect(argument(page, "amount")).to_have_accessible_description(
        "A comma can mean thousands or decimals. Write 1000 or 1.5, without one."
    )
    expect(argument(page, "amount")).to_have_value("1,000")
    argument(page, "amount").fill(" 90 ")
    press(page, "Run with these arguments")
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 90"])
    assert run.list("effects")[0]["args"]["memo"] == "line one\r\nline two\n"


def test_a_draft_survives_an_arrival_a_restart_and_a_lost_race(console, bench, visit):
    page = visit("rosa")
    run = ask(console, bench, 1)
    press(page, "Reject")
    reason = page.get_by_label("Reason")
    reason.fill("half a thought")

    ask(console, bench, 2)
    expect(page).to_have_title("(2) Inbox · Interlock")
    expect(reason).to_be_focused()
    kill(console.part("web"))
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    console.wait_until_ready()
    run.decide("approve", who="remy")
    expect(page.get_by_role("article")).to_contain_text("Approved by remy")
    expect(page.get_by_text("The connection is lost")).to_be_hidden()
    expect(reason).to_have_value("half a thought")


def test_each_decision_opens_the_next_card(console, bench, visit):
    run = ask(console, bench, 111, 222)
    page = visit("rosa")
    press(page, "Respond")
    page.get_by_label("Answer in the tool's place").fill("paid in cash")
    press(page, "Send answer")
    expect(page.locator("article .arguments")).to_contain_text("222")
    press(page, "Reject")
    page.get_by_label("Reason").fill("too much")
    press(page, "Confirm rejection")
    answered, rejected = run.results()
    assert (answered, "too much" in rejected, bench.read()) == ("paid in cash", True, [])


def test_an_ended_session_leaves_the_card_in_place(console, bench, visit):
    run = ask(console, bench, 1)
    page = visit("rosa")
    console.sql("DELETE FROM django_session")
    press(page, "Approve")
    expect(page.get_by_role("article")).to_contain_text("Your session has ended")
    assert run["status"] == "waiting"


def test_a_run_is_started_followed_cancelled_and_found_in_the_audit(console, bench, visit):
    page = visit("ana", "/agents")
    expect(page.get_by_role("region", name="broken")).to_contain_text("a_package_nobody_has")
    plan = bench.plan(bench.call("book"), bench.call("hold"))["messages"][0]["content"]
    agent = page.get_by_role("region", name="open", exact=True)
    agent.get_by_label("Message").fill(plan)
    agent.get_by_role("button", name="Start run").click()

    page.get_by_label("Your answer").fill("<script>alert(1)</script>")
    press(page, "Respond")
    expect(page.get_by_text("Answered by ana")).to_be_visible()
    page.get_by_role("link", name="Run details").click()
    timeline = page.get_by_role("list", name="Timeline")
    expect(timeline).to_contain_text("Started hold")
    expect(timeline).to_contain_text("<script>alert(1)</script>")
    eventually(lambda: bench.read("pids"))
    page.get_by_label("Reason for cancelling").fill("stuck")
    page.get_by_role("button", name="Cancel run").click()
    expect(timeline).to_contain_text("Cancelled, and confirmed stopped")

    page.get_by_label("Next message").fill("[]")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#run-status")).to_have_text("Succeeded")
    page.get_by_role("link", name="Audit", exact=True).click()
    page.get_by_role("link", name="Events").click()
    page.get_by_role("link", name="ana asked to cancel").first.click()
    expect(page.get_by_role("main")).to_contain_text("stuck")


def test_the_api_docs_work_under_the_content_security_policy(visit):
    page = visit("aldo")
    page.goto("/api/v1/docs")
    expect(page.get_by_text("Start a run")).to_be_visible()


def test_a_page_connects_even_if_its_socket_script_comes_late(visit):
    page = visit("rosa")
    page.route("**/hx-ws.min.js", lambda route: (page.wait_for_timeout(500), route.continue_()))
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-connection", "open")
