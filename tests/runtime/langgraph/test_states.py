"""No shape of state is assumed, and a state that cannot be kept fails only its own run."""

import pytest


@pytest.mark.parametrize("agent", ["model_state", "data_state"])
def test_a_typed_state_keeps_its_types_across_a_pause(forms, agent):
    run = forms.start(agent, {"count": 2})
    line = {"price": {"amount": "2.20"}, "at": "2030-01-02T00:00:00+00:00"}
    assert run.card()["value"] == line
    run.decide("respond", value="fine")
    assert run.ending() == "succeeded", run["error"]
    assert run["output"] == {"count": 2, "line": line, "notes": ["fine Decimal('2.20')"]}


@pytest.mark.parametrize("bad", [{"count": "many"}, {"notes": [5]}])
def test_an_input_that_a_pydantic_state_refuses_does_not_break_the_thread(forms, bad):
    first = forms.start("model_state", bad)
    assert first.ending() == "failed"
    assert f"validation error for ModelOrder\n{next(iter(bad))}" in first["error"]
    second = forms.start("model_state", {"count": 1}, after=first)
    second.decide("respond", value="fine")
    assert (second.ending(), second["output"]["notes"]) == ("succeeded", ["fine Decimal('1.10')"])


def test_messages_in_a_pydantic_state_heal(forms, bench):
    run = forms.start("model_chat", bench.plan(bench.call("hold")))
    bench.pids()
    run.cancel()
    assert run.ending() == "cancelled"
    [told] = forms.start("model_chat", bench.plan(), after=run).results()
    assert told.startswith("Outcome unknown")


@pytest.mark.parametrize(
    ("agent", "input", "output"), [("text_state", "a", "ab"), ("no_state", {}, {})]
)
def test_a_state_may_be_a_bare_value_or_empty(forms, agent, input, output):
    first = forms.start(agent, input)
    first.card()
    first.cancel()
    run = forms.start(agent, input, after=first)
    run.decide("respond", value="b")
    assert (run.ending(), run["output"]) == ("succeeded", output)


@pytest.mark.parametrize(("way", "error"), [("raise", "no way on"), ("astray", "astray")])
def test_a_routers_error_is_a_failure_and_the_thread_goes_on(forms, bench, work, way, error):
    first = forms.start("routing", work | {"given": way})
    assert (first.ending(), bench.read()) == ("failed", ["a"])
    assert error in first["error"]
    second = forms.start("routing", work | {"given": "on"}, after=first)
    assert (second.ending(), bench.read()) == ("succeeded", ["a", "a", "b"])


@pytest.mark.parametrize("what", ["lock", "big", "nul", "nan", "surrogate", "long surrogate"])
def test_a_value_that_cannot_be_saved_fails_its_run_before_the_next_node(forms, bench, work, what):
    first = forms.start("writing", work | {"given": what})
    assert (first.ending(), bench.read()) == ("failed", [])
    assert "could not be saved" in first["error"]
    second = forms.start("writing", work | {"given": "fine"}, after=first)
    assert (second.ending(), bench.read()) == ("succeeded", ["after"])


@pytest.mark.parametrize("what", ["lock", "big"])
def test_a_question_that_cannot_be_saved_fails_its_run_without_a_card(forms, what):
    first = forms.start("showing", {"given": what})
    assert (first.ending(), first.list("reviews")) == ("failed", [])
    assert "could not be saved" in first["error"]
    assert forms.start("showing", {"given": "fine"}, after=first).card()["value"] == "fine"


@pytest.mark.parametrize("what", ["lock", "big"])
def test_a_result_that_cannot_be_saved_is_still_known_to_have_happened(forms, bench, what):
    first = forms.start("fetching", bench.plan(bench.call("fetch", what=what)))
    assert (first.ending(), first.effects()) == ("failed", [("fetch", "succeeded")])
    assert "could not be saved" in first["error"]
    told = forms.start("fetching", bench.plan(), after=first).results()
    assert (told, bench.read()) == (["This tool call succeeded."], ["fetched"])
