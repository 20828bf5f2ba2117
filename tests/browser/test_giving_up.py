from playwright.sync_api import expect


def test_an_outcome_that_was_given_up_is_settled_later(console, bench, visit):
    def give_up_on_a_payment(amount):
        run = console.start(
            "journal", bench.plan(bench.call("pay", amount=amount, script="timeout"))
        )
        run.settle("give_up")
        assert run.ending() == "succeeded"
        return run

    run = give_up_on_a_payment(4711)
    page = visit("otto", f"/runs/{run.id}")
    expect(page.locator("#run-notices")).to_contain_text("The outcome of pay is unknown.")
    page.get_by_role("link", name="Settle it").click()
    row = page.get_by_role("listitem").filter(has_text="4711")
    row.get_by_text("Settle", exact=True).click()
    row.get_by_role("textbox").fill("the bank has it")

    give_up_on_a_payment(4712)
    expect(page.get_by_role("listitem").filter(has_text="4712")).to_be_visible()
    row.get_by_role("button", name="It happened").click()
    expect(page.get_by_text("Recorded as done: pay")).to_be_visible()
    expect(row).to_have_count(0)
    assert run.effects() == [("pay", "succeeded")]
    assert run.list("audit")[-1]["detail"]["message"] == "the bank has it"
