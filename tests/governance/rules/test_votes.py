import pytest
from langgraph_sdk.errors import ConflictError, PermissionDeniedError

from tests.support.console import eventually, sdk_of
from tests.support.shapes import inbox_request

agents = pytest.mark.parametrize("agent", ["batched", "per_call", "open"])


@agents
def test_two_people_of_the_group_approve_and_the_requester_is_neither(console, pay, bench, agent):
    run = pay(agent, 2000, who="ana")
    card = run.card()
    assert "started the run" in console.decide(card, "approve", "ana", 403)["detail"]
    assert "group finance" in console.decide(card, "reject", "nico", 403)["detail"]
    voted = console.decide(card, "approve", message="checked")
    assert (voted["status"], voted["rules"][0]["votes"]) == ("pending", ["rosa"])
    console.decide(card, "approve", status=409)
    console.decide(card, "approve", "remy")
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 2000"])
    votes = run.list("audit", action="review.voted")
    assert [(v["actor"], v["detail"]["still_needed"]) for v in votes] == [("rosa", 1), ("remy", 0)]
    assert run.list("audit", action="review.decided")[0]["detail"]["approvers"] == ["rosa", "remy"]


def test_one_rejection_ends_it(pay, bench):
    run = pay("open", 2000)
    run.decide("approve")
    run.decide("reject", who="remy", message="wrong account")
    assert ("wrong account" in run.results()[0], bench.read()) == (True, [])


@agents
def test_an_edit_resets_the_other_votes(console, pay, bench, agent):
    run = pay(agent, 2000)
    card = run.card()
    console.decide(card, "approve")
    edited = console.decide(card, "edit", "remy", args=card["args"] | {"amount": 5})
    assert (edited["status"], edited["version"], edited["args"]["amount"]) == ("pending", 2, 5)
    assert edited["rules"][0]["votes"] == ["remy"]
    console.decide(card, "approve", "ana", 409)
    console.decide(card, "approve", "remy", 409, version=2)
    assert console.decide(card, "approve", version=2)["decision"] == "edit"
    assert (run.ending(), bench.read()) == ("succeeded", ["moved 5"])
    detail = run.list("audit", action="review.decided")[0]["detail"]
    assert (detail["proposed_args"]["amount"], detail["approved_args"]["amount"]) == (2000, 5)


@pytest.mark.parametrize(("agent", "amount"), [("batched", 50), ("batched", 200), ("open", 200)])
def test_an_edit_into_a_stricter_rule_needs_that_rules_approvals(
    console, pay, bench, agent, amount
):
    run = pay(agent, amount)
    edited = run.decide("edit", who="nico", args=run.card()["args"] | {"amount": 2000})
    assert (edited["status"], edited["rules"][-1]["votes"]) == ("pending", [])
    for who in ("rosa", "remy"):
        assert bench.read() == []
        run.decide("approve", who=who, version=2)
    assert (run.ending(), bench.read(), len(run.list("reviews"))) == (
        "succeeded",
        ["moved 2000"],
        1,
    )


@agents
def test_an_edit_into_a_denial_is_denied(pay, bench, agent):
    run = pay(agent, 200)
    closed = run.decide("edit", args=run.card()["args"] | {"amount": 20000})
    assert (closed["decision"], closed["decided_by"]) == ("reject", 'the rule "never this much"')
    assert ("denies this call" in run.results()[0], bench.read()) == (True, [])
    assert run.list("audit", action="policy.denied")[0]["detail"]["edited_by"] == "rosa"


def test_after_its_time_a_review_goes_to_another_group_too_and_needs_a_reason(console, pay, bench):
    run = pay("open", 600)
    card = run.card()
    eventually(lambda: run.card()["rules"][0]["groups"] == ["finance", "managers"])
    assert list(console.decide(card, "approve", "nico", 422)["fields"]) == ["message"]
    console.decide(card, "approve", "nico", message="finance is away")
    assert (run.ending(), run.actions().count("review.escalated")) == ("succeeded", 1)


@pytest.mark.parametrize("agent", ["batched", "per_call", "open", "approve_only", "inbox_agent"])
def test_silence_rejects_and_the_model_is_told_why(console, pay, bench, agent):
    run = pay(agent, 500)
    [told] = run.results()
    assert ("The review expired" in told, "Do not retry" in told, bench.read()) == (True, True, [])
    [review] = run.list("reviews")
    assert (review["status"], "review.expired" in run.actions()) == ("expired", True)
    assert "expired" in console.decide(review, "approve", status=409)["detail"]


def test_an_expiry_that_nothing_else_can_enforce_cancels_the_run(console):
    assert console.start("asking", {"result": inbox_request("accept")}).ending() == "cancelled"
    run = console.start("asking", {"result": inbox_request()})
    assert (run.ending(), run["output"]["result"]) == (
        "succeeded",
        [{"type": "ignore", "args": None}],
    )


def test_a_resume_through_the_sdk_is_one_vote(console, bench):
    def send(sdk, decision):
        command = {"resume": {pause["id"]: {"decisions": [decision]}}}
        return sdk.runs.join(thread, sdk.runs.create(thread, "open", command=command)["run_id"])

    args = bench.call("transfer", amount=1500)["args"]
    with (
        sdk_of(console, "ana") as ana,
        sdk_of(console, "rosa") as rosa,
        sdk_of(console, "remy") as remy,
    ):
        thread = ana.threads.create()["thread_id"]
        plan = bench.plan(bench.call("transfer", amount=2000))
        [pause] = ana.runs.wait(thread, "open", input=plan)["__interrupt__"]
        with pytest.raises(PermissionDeniedError):
            send(ana, {"type": "approve"})
        remy.threads.get_state(thread)
        still = send(rosa, {"type": "edit", "edited_action": {"name": "transfer", "args": args}})
        assert still["__interrupt__"][0]["value"]["action_requests"][0]["args"] == args
        with pytest.raises(ConflictError, match="version"):
            send(remy, {"type": "approve"})
        remy.threads.get_state(thread)
        assert "__interrupt__" not in send(remy, {"type": "approve"})
    assert bench.read() == ["moved 1500"]


def test_somebody_whom_the_open_rule_bars_cannot_reset_its_votes(pay):
    run = pay("open", 200, who="ana")
    args = run.card()["args"]
    run.decide("edit", args=args | {"amount": 2000})
    run.decide("edit", who="ana", status=403, args=args | {"amount": 2001}, version=2)
    assert run.card()["rules"][1]["votes"] == ["rosa"]
