"""Summarisation erases messages from a graph's state, and nothing from Interlock's."""


def test_the_transcript_keeps_what_a_summary_has_replaced(forms, bench):
    plan = bench.plan(bench.call("transfer", amount=1))
    run = forms.start("summarising", plan)
    run.decide("approve")
    assert run.results() == ["moved 1"]
    assert run["output"]["messages"][0]["content"].startswith("Here is a summary")
    assert run.list("messages")[0]["text"] == plan["messages"][0]["content"]


def test_a_rejection_stands_after_a_summary_has_erased_it(forms, bench):
    call = bench.call("transfer", amount=1)
    run = forms.start("summarising", bench.plan(call, call))
    run.decide("reject", message="never")
    assert (run.ending(), len(run.list("reviews")), bench.read()) == ("failed", 1, [])
    assert "asked for it 3 more times" in run["error"]


def test_a_rewind_reaches_a_message_that_a_summary_has_erased(forms, bench):
    first = forms.start("summarising", bench.plan(bench.call("transfer", amount=1)))
    first.decide("approve")
    first.results()
    proposal = first.list("messages")[1]
    forms.api("POST", f"messages/{proposal['id']}/rewind", json={"reason": "wrong turn"})
    second = forms.start("summarising", bench.plan(), after=first)
    assert second.results() == []
    assert [message["type"] for message in second["output"]["messages"]] == ["human", "human", "ai"]
