import pytest

from tests.support.shapes import ASK_USER, inbox_request

ACTION = {"action": "send", "args": {"copies": 1}}


@pytest.mark.parametrize("in_a_list", [True, False])
@pytest.mark.parametrize(
    ("decision", "answer"),
    [
        ({"type": "approve"}, {"type": "accept", "args": ACTION}),
        (
            {"type": "edit", "args": {"copies": 2}},
            {"type": "edit", "args": ACTION | {"args": {"copies": 2}}},
        ),
        ({"type": "respond", "message": "later"}, {"type": "response", "args": "later"}),
        ({"type": "reject", "message": "no"}, {"type": "ignore", "args": None}),
    ],
)
def test_an_agent_inbox_request_is_always_answered_with_a_list(
    console, in_a_list, decision, answer
):
    request = inbox_request()
    run = console.start("asking", {"result": [request] if in_a_list else request})
    assert (run.card()["kind"], run.card()["tool"]) == ("tool_call", "send")
    run.decide(**decision)
    assert (run.ending(), run["output"]["result"]) == ("succeeded", [answer])


def test_each_request_of_a_list_is_a_card_with_its_own_choices(console):
    run = console.start("asking", {"result": [inbox_request(), inbox_request("edit", "ignore")]})
    first, second = run.cards()
    assert second["allowed"] == ["edit", "reject"]
    console.decide(second, "edit", status=422, args={"copies": "2"})
    console.decide(second, "reject")
    console.decide(first, "approve")
    assert run.ending() == "succeeded"
    assert [answer["type"] for answer in run["output"]["result"]] == ["accept", "ignore"]


def test_one_approval_does_not_answer_the_same_request_to_the_next_person(console):
    run = console.start("two_people", {"result": inbox_request()})
    run.decide("approve")
    assert run.card()["description"] == "director"
    run.decide("reject")
    assert (run.ending(), run["output"]["result"]) == ("succeeded", ["accept", "ignore"])


def test_the_guard_stands_behind_a_hand_written_review_node(console, bench):
    run = console.start(
        "inbox_agent", bench.plan(*(bench.call("transfer", amount=n) for n in (1, 2)))
    )
    run.decide("reject")
    run.decide("edit", args=run.card()["args"] | {"amount": 3, "memo": "optional"})
    ignored, moved = run.results()
    assert ("rejected" in ignored, moved, bench.read()) == (True, "moved 3", ["moved 3"])


def test_ask_user_takes_one_text_for_each_question(console):
    run = console.start("asking", {"result": ASK_USER})
    good = ["Ada", "green", '["olives"]', ""]
    for bad, place in (
        (good[:3], "value.answers"),
        ([" ", *good[1:]], "value.answers.0"),
        (["Ada", "red", "olives", ""], "value.answers.2"),
        (["Ada", "red", ["olives"], ""], "value.answers.2"),
    ):
        assert list(run.decide("respond", status=422, value={"answers": bad})["fields"]) == [place]
    run.decide("respond", value={"answers": good})
    assert (run.ending(), run["output"]["result"]) == ("succeeded", {"answers": good})


@pytest.mark.parametrize(
    "lookalike",
    [
        [],
        [inbox_request(), "and a note"],
        inbox_request("nothing"),
        {"type": "ask_user", "questions": ["Why?"]},
        {"type": "mcp_elicitation", "requests": [{"key": 1}]},
    ],
)
def test_a_payload_that_only_resembles_a_shape_is_a_plain_question(console, lookalike):
    run = console.start("asking", {"result": lookalike})
    run.decide("respond", value=0)
    assert (run.ending(), run["output"]["result"]) == ("succeeded", 0)
