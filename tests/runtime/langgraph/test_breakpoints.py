"""A graph stops at each of its static breakpoints, once, and nowhere else."""

import pytest


@pytest.mark.parametrize(
    ("agent", "stops", "done"),
    [
        ("stop_before", [("", ["a"]), ("ab", ["c"])], "abc"),
        ("stop_after", [("a", ["b"]), ("abc", [])], "abc"),
        ("stop_everywhere", [("", ["a"]), ("a", ["b"])], "ab"),
        ("stop_inside_and_after", [("ab", ["c"]), ("abc", ["d"])], "abcd"),
    ],
)
def test_each_breakpoint_is_one_card_in_each_run(forms, bench, work, agent, stops, done):
    run = None
    for earlier in ("", done):
        run = forms.start(agent, work, after=run)
        for so_far, next in stops:
            assert (run.card()["value"], "".join(bench.read())) == (
                {"next": next},
                earlier + so_far,
            )
            run.decide("approve")
        assert (run.ending(), "".join(bench.read())) == ("succeeded", earlier + done)


def test_after_a_rejection_the_next_run_starts_afresh_and_stops_again(forms, bench, work):
    first = forms.start("stop_after", work)
    first.decide("reject")
    assert (first.ending(), bench.read()) == ("cancelled", ["a"])
    second = forms.start("stop_after", work, after=first)
    assert (second.card()["value"], bench.read()) == ({"next": ["b"]}, ["a", "a"])


def test_passing_a_breakpoint_answers_no_question_behind_it(forms, work):
    run = forms.start("stop_then_ask", work)
    run.decide("respond", status=422, value="go")
    run.decide("approve")
    for question in ("a1", "a2"):
        assert run.card()["value"] == question
        run.decide("respond", value=question.upper())
    assert (run.ending(), run["output"]["answers"]) == ("succeeded", [["a1", "A1"], ["a2", "A2"]])


def test_an_answer_does_not_pass_the_breakpoint_beside_it(forms, bench, work):
    run = forms.start("stop_beside_question", work)
    cards = {card["kind"]: card for card in run.cards()}
    forms.decide(cards["question"], "respond", value="yes")
    assert (run["status"], bench.read()) == ("waiting", ["a"])
    forms.decide(cards["breakpoint"], "approve")
    assert (run.ending(), sorted(bench.read())) == ("succeeded", ["a", "answered q", "b"])


def test_a_crash_does_not_pass_a_breakpoint_after_a_subgraphs_last_node(forms, bench, work):
    run = forms.start("stop_at_inner_end", work)
    assert (run.card()["value"], bench.read()) == ({"next": []}, ["a"])
    run.decide("approve")
    assert (run.ending(), bench.read()) == ("succeeded", ["a", "b"])
