"""However questions are arranged in a graph, each is asked once and gets its own answer."""

import json

import pytest


def answer_all(run, *expected):
    """Answers each open question with its own text in capitals, the last one first."""
    cards = run.cards()
    assert sorted(card["value"] for card in cards) == list(expected)
    for card in reversed(cards):
        assert run["status"] == "waiting"
        run.console.decide(card, "respond", value=card["value"].upper())


def answers(run):
    assert run.ending() == "succeeded", run["error"]
    return run["output"]["answers"]


def paired(*questions):
    return [[question, question.upper()] for question in questions]


def test_parallel_nodes_ask_together_and_a_finished_one_is_not_run_again(forms, form, bench, work):
    run = forms.start(f"parallel_{form}", work)
    answer_all(run, "a1", "b1")
    answer_all(run, "a2")
    assert sorted(answers(run)) == paired("a1", "a2", "b1")
    assert bench.read() == ["worked", "answered b1", "answered a1"]


def test_sends_to_one_node_get_a_card_each_even_for_the_same_text(forms, form):
    run = forms.start(f"sent_{form}", {"given": ["x", "y", "y"]})
    for number, card in enumerate(sorted(run.cards(), key=lambda card: card["value"])):
        forms.decide(card, "respond", value=number)
    assert sorted(answers(run)) == [["x", 0], ["y", 1], ["y", 2]]


def test_more_blocking_subgraphs_than_a_thread_pool_holds_all_ask(forms):
    run = forms.start("crowd", {"given": 40})
    for card in run.cards():
        forms.decide(card, "respond", value=-card["value"])
    assert answers(run) == [[n, -n] for n in range(40)]


def test_sibling_subgraphs_ask_together(forms, form, bench, work):
    run = forms.start(f"siblings_{form}", work)
    answer_all(run, "a1", "b1", "c1")
    answer_all(run, "a2", "b2")
    assert sorted(answers(run)) == paired("a1", "a2", "b1", "b2", "c1")
    assert sorted(bench.read()) == ["answered a1", "answered b1", "answered c1", "prepared"]


def test_a_question_two_subgraphs_deep_gets_one_card(forms, form, bench, work):
    run = forms.start(f"nested_{form}", work)
    for question in ("a1", "a2", "z"):
        answer_all(run, question)
    assert answers(run) == paired("a1", "a2", "z")
    assert bench.read() == ["prepared", "answered a1", "answered z"]


@pytest.mark.parametrize("agent", ["insisting", "coming_back"])
def test_a_validation_loop_gets_a_new_card_for_the_same_text(forms, form, work, agent):
    run = forms.start(f"{agent}_{form}", work)
    for answer in ("old", "old", None, 40):
        assert run.card()["value"] == "Age?"
        run.decide("respond", value=answer)
    assert (answers(run), len(run.list("reviews"))) == ([40], 4)


def test_every_falsy_answer_reaches_the_graph_as_it_is(forms, form):
    falsy = [None, False, 0, 0.0, "", [], {}]
    run = forms.start(f"collecting_{form}", {"given": len(falsy)})
    for answer in falsy:
        run.decide("respond", value=answer)
    assert repr(answers(run)) == repr(falsy)


def test_an_answer_that_looks_like_a_map_of_answers_is_only_an_answer(forms):
    run = forms.start("collecting_sync", {"given": 1})
    run.decide("respond", value={"0" * 32: 9007199254740993})
    assert answers(run) == [{"0" * 32: 9007199254740993}]


def test_a_kill_after_an_answer_neither_loses_it_nor_gives_it_to_the_next(forms, form, work):
    run = forms.start(f"dying_{form}", work)
    for answer in ("first", "second"):
        run.decide("respond", value=answer)
    assert (answers(run), len(run.list("reviews"))) == (["first", "second"], 2)


def test_a_cancelled_runs_answers_do_not_reach_the_next_run(forms, form, work):
    first = forms.start(f"nested_{form}", work)
    first.decide("respond", value="stale")
    first.card()
    first.cancel()
    run = forms.start(f"nested_{form}", work, after=first)
    for question in ("a1", "a2", "z"):
        answer_all(run, question)
    assert answers(run) == paired("a1", "a2", "z")


@pytest.mark.parametrize(
    "agent", ["unsaved_question_sync", "unsaved_question_async", "unsaved_stop"]
)
def test_a_pause_that_could_never_be_resumed_fails_with_advice(forms, work, agent):
    run = forms.start(agent, work)
    assert (run.ending(10), run.list("reviews")) == ("failed", [])
    assert "checkpointer=False" in run["error"]


def test_a_gate_in_a_subagent_without_checkpoints_fails_with_advice(forms, bench):
    plan = json.dumps([[bench.call("transfer", amount=1)]])
    run = forms.start("unsaved_gate", bench.plan(bench.call("pass_on", plan=plan)))
    assert (run.ending(10), run.list("reviews"), bench.read()) == ("failed", [], [])
    assert "checkpointer=False" in run["error"]


def test_a_tools_own_question_is_answered_even_in_a_subagent_without_checkpoints(forms, bench):
    plan = json.dumps([[bench.call("book")]])
    run = forms.start("unsaved_gate", bench.plan(bench.call("pass_on", plan=plan)))
    run.decide("respond", value="Lima")
    assert (run.results(), bench.read()) == (["booked"], ["booked Lima"])


def test_a_tools_error_does_not_reopen_its_review(forms, bench):
    run = forms.start("stumbling", bench.plan(bench.call("stumble", times=1)))
    card = run.card()
    forms.decide(card, "approve")
    assert (run.ending(), len(run.list("reviews"))) == ("failed", 1)
    forms.decide(card, "reject", status=409)
    [told] = forms.start("stumbling", bench.plan(), after=run).results()
    assert ("not <b>yet</b>" in told, bench.read()) == (True, ["tried"])


def test_an_edit_is_held_to_a_json_schema_and_cannot_name_another_tool(forms, bench):
    run = forms.start("posting", bench.plan(bench.call("post", copies=1)))
    args = run.card()["args"]
    refused = run.decide("edit", status=422, args=args | {"copies": "many"})
    assert list(refused["fields"]) == ["args.copies"]
    run.decide("edit", status=422, args=args, name="transfer")
    run.decide("edit", status=422, edited_action={"name": "transfer", "args": args})
    run.decide("edit", args=args | {"copies": 2})
    assert (run.ending(), bench.read()) == ("succeeded", ["posted 2"])
