"""A coding agent, with a real shell and real files, and a reviewer who gives it grants."""

from collections import Counter

import pytest
from playwright.sync_api import expect

from tests.support.consoles import project
from tests.support.inbox import (
    argument,
    decisions_sent_by,
    showing,
    stay_quiet,
    type_at_once,
    wait_in,
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="module")
def own(consoles, root):
    with consoles.own("coder", project("shell_project"), SHELL_WORKSPACE=str(root)) as up:
        yield up


def call(tool, **args):
    return {"name": tool, "args": args}


def test_forty_calls_take_four_decisions_and_the_trail_accounts_for_all(
    console, bench, visit, root
):
    calls = [call("write_file", file_path="/count.txt", content="step 0")]
    for n in range(13):
        change = {"old_string": f"step {n}", "new_string": f"step {n + 1}"}
        calls += [
            call("edit_file", file_path="/count.txt", **change),
            call("execute", command=f"echo {n} >> log.txt"),
            call("read_file", file_path="/count.txt"),
        ]
    assert len(calls) == 40
    run = console.start("coder", bench.plan(*calls))
    page = visit("rosa")
    sent = decisions_sent_by(page)
    for tool, covers in [
        ("write_file", None),
        ("edit_file", "Their old_string and new_string may be anything."),
        ("execute", "if timeout is the same as here. Their command may be anything."),
        ("read_file", "for the next hour, if file_path, limit, and offset are the same as here."),
    ]:
        expect(page.get_by_role("article").get_by_role("heading", name=tool)).to_be_visible()
        stay_quiet(page)
        if covers:
            page.keyboard.press("g")
            if tool == "execute":
                page.get_by_role("checkbox", name="command").uncheck()
            expect(page.locator(".coverage")).to_contain_text(covers)
            stay_quiet(page)
        page.keyboard.press("Enter" if tool == "read_file" else "a")

    wait_in(page, lambda: len(sent) == 4)
    assert run.ending(180) == "succeeded"
    assert (root / "count.txt").read_text() == "step 13"
    assert (root / "log.txt").read_text().split() == [str(n) for n in range(13)]

    trail = console.api("GET", "audit", params={"run": run.id, "limit": 1000})["items"]

    def calls_of(*actions):
        return sorted(entry["detail"]["call"] for entry in trail if entry["action"] in actions)

    approvals = [each for each in trail if each["action"] in ("review.decided", "grant.used")]
    assert Counter((each["action"], each["actor"]) for each in approvals) == {
        ("review.decided", "rosa"): 4,
        ("grant.used", "rosa"): 36,
    }
    assert len(set(calls_of("effect.succeeded"))) == 40
    assert calls_of("review.decided", "grant.used") == calls_of("effect.succeeded")
    page.goto(f"/runs/{run.id}")
    expect(page.get_by_text("It has approved 12 calls")).to_have_count(3)


def test_a_grant_is_given_only_on_purpose_and_can_be_revoked(console, bench, visit):
    other = call("write_file", file_path="/other.txt", content="")
    same = call("execute", command="true")
    run = console.start("coder", bench.plan(same, other, same))
    card = run.card()
    page = visit("rosa")
    sent = decisions_sent_by(page)
    for text in ("ga", "gas a lot", "get a manager", "g a"):
        stay_quiet(page)
        type_at_once(page, text)
        stay_quiet(page)
        expect(page.locator(".note")).to_contain_text("so nothing was")
        page.keyboard.press("Escape")

    page.keyboard.press("e")
    argument(page, "command").fill("false")
    page.keyboard.press("Escape")
    page.keyboard.press("g")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("You have an unsent edit")).to_be_visible()
    page.get_by_role("button", name="Discard changes").click()

    page.get_by_role("button", name="Allow for this run").click()
    for name in ("command", "timeout"):
        page.get_by_role("checkbox", name=name).uncheck()
    page.get_by_label("15 minutes").check()
    page.reload()
    showing(page, card)
    page.keyboard.press("g")
    expect(page.locator(".coverage")).to_contain_text("15 minutes, whatever their arguments")
    assert sent == []
    page.get_by_role("button", name="Approve, and allow").dblclick()
    expect(page.get_by_role("heading", name="write_file")).to_be_visible()
    assert sent == [card["id"]]

    operator = visit("otto", f"/runs/{run.id}")
    page.get_by_role("link", name="Grants").click()
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("No grant is active")).to_be_visible()
    expect(operator.get_by_text("Revoked by rosa")).to_be_visible()
    run.decide("approve")
    assert run.card()["tool"] == "execute"
