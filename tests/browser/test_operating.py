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
    page.get_by_role("button", name="They happened").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("Confirmed by otto")).to_have_count(2)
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
    for warning in ("irreversible", "already succeeded", "rejected by rosa: wrong payee"):
        expect(page.get_by_role("article")).to_contain_text(warning)
    page.get_by_role("link", name="Agents").click()
    expect(page.get_by_text("[tools.tranfser] matches no tool")).to_be_visible()


def test_an_operator_spots_a_runaway_cancels_a_selection_and_holds_everything(
    console, bench, visit
):
    page = visit("otto", "/runs?status=unfinished")
    runaway = console.start(
        "journal", bench.plan(*[bench.call("peek")] * 5, bench.call("resist", by="gil"))
    )
    waiting = console.start("batched", bench.plan(bench.call("transfer", amount=1)))
    row = page.locator(f"#run-{runaway.id}")
    expect(row).to_contain_text("Likely runaway. Made the same call 5 times.")
    expect(row.get_by_role("cell", name="resist", exact=True)).to_be_visible()
    bench.pids()
    row.get_by_role("checkbox").check()
    page.get_by_role("button", name="Cancel selected").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("heading", name="Results")).to_be_visible()
    page.get_by_role("list", name="Selected runs").get_by_role("link").click()
    expect(page.locator(".stages .reached")).to_have_text(
        ["Requested", "Terminating", "Killed", "Confirmed stopped"]
    )
    assert waiting["status"] == "waiting"

    page.goto("/runs")
    page.get_by_role("link", name="Workers").click()
    expect(page.get_by_role("row").nth(1)).to_contain_text("Ready")
    page.go_back()
    page.get_by_role("link", name="Stop switch").click()
    page.get_by_role("button", name="Stop and hold").click()
    expect(page.get_by_text("otto stopped all agents")).to_be_visible()
    assert waiting["status"] == "cancelled"
    console.start("open", bench.plan(), status=409)
    expect(page.locator("html")).to_have_attribute("data-connection", "open")
    page.get_by_role("button", name="Release").click()
    expect(page.get_by_text("otto stopped all agents")).to_be_hidden()
    assert console.start("open", bench.plan()).ending() == "succeeded"


def test_a_models_words_stream_onto_the_timeline(console, bench, visit):
    run = console.start("talker", {"messages": [{"role": "user", "content": str(bench.folder)}]})
    page = visit("otto", f"/runs/{run.id}")
    expect(page.locator("#typing")).to_contain_text("<b>First</b> half")
    bench.touch("release")
    expect(page.get_by_role("list", name="Timeline")).to_contain_text(
        "<b>First</b> half, second half"
    )
    expect(page.locator("#typing")).to_be_hidden()


def test_an_agents_contract_states_its_gates_and_draws_its_graph(visit):
    page = visit("otto", "/agents/journal_gated/contract")
    wire = page.get_by_role("listitem").filter(has=page.get_by_text("wire", exact=True))
    for words in ("Reviewed", "irreversible", "can be compensated"):
        expect(wire).to_contain_text(words)
    expect(page.get_by_role("img", name="tools to model")).to_be_visible()
    page.goto("/agents/fickle_per_call/contract")
    expect(page.get_by_text("Reviewed on a condition")).to_have_count(1)
