import pytest

from tests.support.console import eventually


def output(run):
    assert run.ending() == "succeeded", run["error"]
    return run["output"]


def test_an_entrypoint_and_its_parallel_tasks_each_get_their_own_answers(forms, form, bench):
    run = forms.start(f"asking_{form}", str(bench.folder))
    for _ in range(6):
        run.decide("respond", value=run.card()["value"].upper())
    assert output(run) == ["FIRST", ["A1", "A2"], ["B1", "B2"], "LAST"]
    assert bench.read() == ["prepared"]


@pytest.mark.parametrize("by", ["question", "kill"])
def test_tools_and_effects_are_not_repeated_when_a_task_runs_again(forms, form, bench, work, by):
    run = forms.start(f"working_{form}", work | {"by": by})
    if by == "question":
        run.decide("respond", value=True)
    assert (output(run), bench.read()) == (["paid 1", "sent"], ["paid 0", "paid 1", "notified"])
    assert run.actions().count("run.running") == 2


def test_blocking_tasks_that_wait_for_tasks_do_not_run_out_of_threads(forms):
    assert output(forms.start("relaying", 300)) == list(range(300))


def test_a_tasks_retry_policy_does_not_repeat_its_effect(forms, bench):
    run = forms.start("retrying", str(bench.folder))
    assert output(run) == ["receipt visa", "steady"]
    assert bench.read() == ["charged visa", "tried", "tried", "tried"]


def test_previous_is_what_the_last_finished_run_saved(forms, form):
    agent = f"adding_{form}"
    first = forms.start(agent, 5)
    assert output(first) is None
    paused = forms.start(agent, -1, after=first)
    paused.decide("respond", value=True)
    assert output(paused) == 5
    cancelled = forms.start(agent, -100, after=first)
    cancelled.card()
    cancelled.cancel()
    assert output(forms.start(agent, 0, after=first)) == 4


def test_input_and_output_may_be_any_json(forms):
    run = None
    for given in ("text", 0, False, "", [], {}, [1, {"a": 1.0}], {"messages": 5}, "nothing"):
        run = forms.start("echo", given, after=run)
        assert repr(output(run)) == repr(None if given == "nothing" else given)


def test_an_output_is_not_taken_for_an_interrupt(forms):
    assert output(forms.start("echo", {"__interrupt__": ["x"]})) == {"__interrupt__": ["x"]}


def test_after_a_cancel_inside_a_task_the_next_run_has_its_own_input(forms, form, bench, work):
    agent = f"holding_{form}"
    first = forms.start(agent, work | {"word": "one"})
    held = forms.start(agent, work | {"word": "hold"}, after=first)
    bench.pids()
    held.cancel()
    assert held.ending() == "cancelled"
    assert output(forms.start(agent, work | {"word": "two"}, after=first)) == ["one", "two"]
    assert bench.read() == ["one", "hold", "two"]


@pytest.mark.parametrize("how", ["sync", "async", "quietly", "from_subgraph", "to_subgraph"])
def test_a_caller_that_catches_a_lost_outcome_does_not_fall_back(forms, bench, how):
    run = forms.start(f"falling_back_{how}", str(bench.folder))
    run.settle("happened")
    assert (output(run), bench.read()) == (["first"], ["charged silent"])


def test_a_lost_outcome_in_one_task_leaves_its_siblings_to_run_once(forms, bench):
    run = forms.start("fanning_out", str(bench.folder))
    eventually(lambda: ("charge", "unknown") in run.effects())
    bench.touch("release")
    run.settle("happened")
    assert output(run) == ["receipt visa", "receipt amex"]
    assert sorted(bench.read()) == ["charged amex", "charged silent", "charged visa"]


@pytest.mark.since("1.3", "interrupt(response_schema=...)")
def test_an_answer_that_a_tasks_validator_refuses_is_asked_for_again(forms):
    run = forms.start("validating", {})
    for answer in (3, 4, 5, 6):
        run.decide("respond", value=answer)
    assert sorted(output(run)) == [4, 6]


def test_a_tool_in_a_task_asks_and_its_sibling_runs_once(forms, bench):
    run = forms.start("chatting", bench.plan([bench.call("book"), bench.call("pay", amount=1)]))
    run.decide("respond", value="Lima")
    assert (run.results(), bench.read()) == (["booked", "paid 1"], ["paid 1", "booked Lima"])


def test_a_rewind_takes_previous_back(forms, bench):
    def pay(amount, after=None):
        run = forms.start("chatting", bench.plan(bench.call("pay", amount=amount)), after)
        run.results()
        return run

    first = pay(1)
    [asked] = [message for message in pay(2, first).list("messages") if message["role"] == "human"]
    forms.api("POST", f"messages/{asked['id']}/rewind", json={"reason": "wrong turn"})
    assert pay(3, first).results() == ["paid 1", "paid 3"]


def test_gated_agents_in_parallel_tasks_each_get_their_own_decision(forms, bench):
    run = forms.start("delegating", [bench.plan(bench.call("pay", amount=n)) for n in (1, 2)])
    decided = 0
    while decided < 2:
        for card in run.cards():
            forms.decide(card, "approve" if card["args"]["amount"] == 2 else "reject")
            decided += 1
    rejected, paid = output(run)
    assert ("rejected" in rejected, paid, bench.read()) == (True, "paid 2", ["paid 2"])
