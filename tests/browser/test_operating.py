from playwright.sync_api import expect


def test_an_operator_settles_compensates_and_rewinds(console, bench, visit):
    page = visit("otto")
    run = console.start("journal", bench.plan(bench.call("wire", amount=5, script="timeout")))
    card = page.get_by_role("article")
    expect(card).to_contain_text("the bank is silent")
    expect(card).to_contain_text(bench.read("keys")[0])
    card.get_by_role("button", name="It happened").click()
    page.get_by_label("The tool's result").fill("receipt 5")
    card.get_by_role("button", name="Record as done").click()
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    assert run.results() == ["receipt 5"]

    page.goto(f"/runs/{run.id}")
    page.get_by_role("link", name="Compensate").click()
    page.get_by_role("button", name="Compensate").click()
    expect(page.locator("#run-status")).to_have_text("Succeeded")
    assert bench.read() == ["paid 5", "undid receipt 5"]

    later = console.start("journal", bench.plan(bench.call("pay", amount=777)), after=run)
    later.ending()
    page.goto(f"/runs/{later.id}")
    page.get_by_role("link", name="Rewind").first.click()
    expect(page.get_by_role("list", name="Effects that are not undone")).to_contain_text("777")
    page.get_by_role("button", name="Rewind").click()
    expect(page.get_by_text("The greyed steps were rewound")).to_be_visible()
    assert console.start("journal", bench.plan(), after=run).results() == ["receipt 5"]


def test_unknown_outcomes_are_settled_in_bulk(console, bench, visit):
    calls = [bench.call("pay", amount=n, script="timeout") for n in (1, 2)]
    run = console.start("journal", bench.plan(calls))
    run.cards()
    page = visit("otto")
    expect(page.get_by_role("article")).to_contain_text('[tools.pay]\neffect = "read_only"')
    page.get_by_role("link", name="Unknown", exact=True).click()
    page.get_by_label("Select all").check()
    page.get_by_label("They happened").check()
    page.get_by_role("button", name="Settle").click()
    expect(page.get_by_text("Confirmed: pay")).to_have_count(2)
    assert (run.ending(), len(bench.read())) == ("succeeded", 2)


def test_a_card_warns_of_a_repeat_and_of_an_earlier_rejection(console, bench, visit):
    plan = bench.plan(bench.call("wire"))
    first = console.start("journal_gated", plan)
    first.decide("reject", message="wrong payee")
    first.ending()
    second = console.start("journal_gated", plan, after=first)
    second.decide("approve")
    second.ending()
    console.start("journal_gated", plan, after=first).card()
    page = visit("rosa")
    for warning in ("irreversible", "already succeeded", "rosa rejected", "wrong payee"):
        expect(page.get_by_role("article")).to_contain_text(warning)
    page.get_by_role("link", name="Agents").click()
    expect(page.get_by_text("[tools.tranfser] matches no tool")).to_be_visible()
