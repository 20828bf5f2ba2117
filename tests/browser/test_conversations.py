import re

import pytest
from playwright.sync_api import expect


def test_a_conversation_streams_and_keeps_a_draft_while_turns_come_and_go(console, bench, visit):
    said = {"messages": [{"role": "user", "content": str(bench.folder)}]}
    run = console.start("talker", said, who="quinn")
    page = visit("quinn", "/runs")
    page.locator(f"#run-{run.id}").get_by_role("link").click()
    expect(page.locator("#typing")).to_contain_text("<b>First</b> half")
    box = page.get_by_label("Next message")
    box.fill("A draft")

    # From elsewhere, so only a push can bring it.
    queued = console.start("talker", said, after=run, who="quinn")
    expect(page.locator(f"#turn-{queued.id}")).to_contain_text("Queued.", timeout=10_000)
    bench.touch("release")
    expect(page.get_by_text("<b>First</b> half, second half")).to_have_count(2)
    expect(page.locator("#run-status")).to_have_text("Succeeded")
    expect(box).to_have_value("A draft")
    expect(box).to_be_focused()

    box.fill(str(bench.folder))
    box.press("Control+Enter")
    expect(page.get_by_text("<b>First</b> half, second half")).to_have_count(3)
    expect(box).to_have_value("")
    expect(box).to_be_focused()
    expect(box).to_be_in_viewport()


def test_cards_are_decided_inline_and_the_steps_unfold_on_request(console, bench, visit):
    plan = bench.plan(
        [bench.call("transfer", amount=amount) for amount in (1, 2)], bench.call("hold")
    )
    run = console.start("batched", plan, who="ana")
    first, second = run.cards()
    page = visit("ana", f"/threads/{run.thread_id}")
    expect(page.get_by_role("button", name="Send", exact=True)).to_be_disabled()
    page.locator(".work summary").click()
    steps = page.get_by_role("list", name="Steps")
    expect(steps).to_contain_text("Waiting for a person")

    card = page.locator(f"#card-{second['id']}")
    card.get_by_role("button", name="Reject").click()
    card.get_by_label("Reason").fill("One is enough")
    console.decide(first, "approve")
    expect(page.locator(f"#card-{first['id']}")).to_contain_text("Approved by rosa")
    expect(card.get_by_label("Reason")).to_have_value("One is enough")
    expect(card.get_by_label("Reason")).to_be_focused()
    card.get_by_role("button", name="Confirm rejection").click()
    expect(page.locator(".decision")).to_contain_text(re.compile("Rejected by ana.*enough", re.S))

    expect(steps.get_by_text("Started hold")).to_be_visible()
    expect(steps.get_by_text("ana started the run")).to_have_count(1)
    bench.pids()
    page.get_by_role("button", name="Cancel run").click()
    turn = page.locator(f"#turn-{run.id}")
    expect(turn).to_contain_text("Cancelled by ana.")
    expect(turn).to_contain_text("Nobody knows yet whether hold took effect.")
    expect(page.get_by_role("button", name="Send", exact=True)).to_be_enabled()


@pytest.mark.parametrize("path", ["/threads/{0.thread_id}", "/runs/{0.id}"])
def test_a_message_goes_on_when_a_card_arrives_and_is_sent_only_after_it(
    console, bench, visit, path
):
    plan = bench.plan(bench.call("hold"), bench.call("transfer", amount=1))
    run = console.start("batched", plan, who="ana")
    page = visit("ana", path.format(run))
    box, send = page.get_by_label("Next message"), page.locator("#next-message button.primary")
    box.press_sequentially("Half a ")
    bench.touch("release")
    expect(send).to_be_disabled(timeout=15_000)
    page.keyboard.type("sentence\nand more")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".note")).to_contain_text("A card is open, so nothing was sent.")
    expect(box).to_be_focused()
    run.decide("approve")
    expect(send).to_be_enabled()
    expect(box).to_have_value("Half a sentence\nand more")


def test_a_closed_card_gives_way_to_a_line_unless_it_has_a_comment_under_way(console, bench, visit):
    calls = [bench.call("transfer", amount=amount) for amount in (1, 2)]
    run = console.start("batched", bench.plan(calls), who="quinn")
    cards = run.cards()
    page = visit("quinn", f"/threads/{run.thread_id}")
    kept = page.locator(f"#card-{cards[1]['id']}")
    kept.get_by_role("button", name="Comment").click()
    kept.get_by_label("Your comment").fill("It is urgent")
    console.decide(cards[0], "approve")
    expect(page.locator(".decision")).to_contain_text("Approved by rosa")
    console.decide(cards[1], "approve")
    expect(page.locator("#run-status")).to_have_text("Succeeded")
    expect(page.get_by_role("article")).to_contain_text("Approved by rosa")
    expect(kept.get_by_label("Your comment")).to_have_value("It is urgent")
