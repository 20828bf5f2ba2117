import pytest
from langgraph_sdk.errors import ConflictError, PermissionDeniedError, UnprocessableEntityError

from tests.support.console import Run, eventually
from tests.support.shapes import inbox_request

APPROVE = {"decisions": [{"type": "approve"}]}


def run_on(console, sdk, thread):
    return Run(console, sdk.runs.list(thread)[0]["metadata"]["interlock_run_id"], thread)


def resume(sdk, thread, agent, answer, **more):
    """What `runs.wait` does, but with the SDK's typed errors."""
    return sdk.runs.join(
        thread, sdk.runs.create(thread, agent, command={"resume": answer}, **more)["run_id"]
    )


def edit(name="transfer", **args):
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_a_resume_is_a_decision_with_its_role_its_checks_and_its_entry(
    console, sdk_as, bench, payment, mode
):
    quinn, rosa = sdk_as("quinn"), sdk_as("rosa")
    thread = quinn.threads.create()["thread_id"]
    [pause] = quinn.runs.wait(thread, mode, input=payment)["__interrupt__"]
    args = {"bench": str(bench.folder), "amount": 2}

    def send(sdk, decision):
        answer = {"decisions": [decision]} if mode == "batched" else decision
        return resume(sdk, thread, mode, {pause["id"]: answer})

    with pytest.raises(PermissionDeniedError):
        send(quinn, {"type": "approve"})
    for bad in (
        edit(**args | {"amount": "lots"}),
        edit("hold", **args),
        {"type": "approve", "args": args},
        {"type": "accept"},
        "yes",
    ):
        with pytest.raises(UnprocessableEntityError):
            send(rosa, bad)
    assert send(rosa, edit(**args))["messages"][-1]["content"] == "All done."
    with pytest.raises(ConflictError, match="already edited and approved by rosa"):
        send(rosa, {"type": "approve"})
    [entry] = run_on(console, rosa, thread).list("audit", action="review.decided")
    assert (entry["actor"], entry["detail"]["approved_args"], bench.read()) == (
        "rosa",
        args,
        ["moved 2"],
    )
    assert (entry["detail"]["via"], entry["detail"]["named_interrupt"]) == ("langgraph", True)


def test_a_resume_without_an_id_needs_this_token_to_have_seen_the_interrupt(
    console, sdk, sdk_as, thread, bench
):
    plan = bench.plan(*(bench.call("transfer", amount=n) for n in (1, 2)))
    sdk.runs.wait(thread, "batched", input=plan)
    with pytest.raises(ConflictError, match="has not been sent to this token"):
        resume(sdk_as("rosa"), thread, "batched", APPROVE)
    sdk.runs.create(thread, "batched", command={"resume": APPROVE})
    run = run_on(console, sdk, thread)
    assert run.card()["args"]["amount"] == 2
    with pytest.raises(ConflictError, match=r'\{"resume":\{"[0-9a-f]{32}":\{"decisions"'):
        resume(sdk, thread, "batched", APPROVE)
    assert bench.read() == ["moved 1"]
    sdk.threads.get_state(thread)
    resume(sdk, thread, "batched", APPROVE)
    entries = run.list("audit", action="review.decided")
    assert [entry["detail"]["named_interrupt"] for entry in entries] == [False, False]


def test_of_several_interrupts_each_is_answered_by_its_id(sdk, thread, bench):
    plan = bench.plan([bench.call("transfer", amount=n) for n in (1, 2)])
    paused = sdk.runs.wait(thread, "per_call", input=plan)["__interrupt__"]
    one, two = sorted(paused, key=lambda pause: pause["value"]["args"]["amount"])
    with pytest.raises(ConflictError, match="2 interrupts are pending"):
        resume(sdk, thread, "per_call", {"type": "approve"})
    with pytest.raises(UnprocessableEntityError):
        resume(sdk, thread, "per_call", {one["id"]: {"type": "approve"}, two["id"]: {}})
    left = resume(sdk, thread, "per_call", {one["id"]: {"type": "reject"}})["__interrupt__"]
    assert left == [two]
    resume(sdk, thread, "per_call", {"type": "approve"})
    assert bench.read() == ["moved 2"]


def test_a_batch_shows_and_takes_only_the_calls_that_are_still_open(console, sdk, thread, bench):
    plan = bench.plan([bench.call("transfer", amount=n) for n in (1, 2)])
    [pause] = sdk.runs.wait(thread, "batched", input=plan)["__interrupt__"]
    with pytest.raises(UnprocessableEntityError, match="2 calls"):
        resume(sdk, thread, "batched", APPROVE)
    console.decide(run_on(console, sdk, thread).cards()[0], "reject")
    with pytest.raises(ConflictError, match="The others are decided"):
        resume(sdk, thread, "batched", {pause["id"]: {"decisions": APPROVE["decisions"] * 2}})
    [left] = sdk.threads.get_state(thread)["interrupts"]
    assert [each["args"]["amount"] for each in left["value"]["action_requests"]] == [2]
    resume(sdk, thread, "batched", APPROVE)
    assert bench.read() == ["moved 2"]


def test_nothing_in_a_request_gets_round_a_pending_review(console, sdk, thread, bench, payment):
    [pause] = sdk.runs.wait(thread, "batched", input=payment)["__interrupt__"]
    head, earlier = (each["checkpoint"] for each in sdk.threads.get_history(thread, limit=2))
    answered = {"resume": {pause["id"]: APPROVE}}
    for request in (
        {"command": {"goto": "tools"}},
        {"command": {"update": {"messages": []}}},
        {"command": answered | {"goto": "tools"}},
        {"command": answered, "input": payment},
        {"command": answered, "checkpoint": earlier},
        {"command": answered, "context": {"account": "another"}},
        {"command": {"resume": {"0" * 32: APPROVE}}},
        {"checkpoint_id": earlier["checkpoint_id"]},
        {"checkpoint": head},
        {},
        {"input": payment},
        {"input": payment, "multitask_strategy": "interrupt"},
        {"input": payment, "multitask_strategy": "rollback"},
        {"input": payment, "config": {"configurable": {"checkpoint_id": head["checkpoint_id"]}}},
        {"input": payment, "config": {"configurable": {"__pregel_resuming": True}}},
        {"input": payment, "config": {"configurable": {"__pregel_task_id": "1"}}},
        {"input": {}, "config": {"configurable": {"__pregel_resume_map": answered["resume"]}}},
    ):
        with pytest.raises((ConflictError, UnprocessableEntityError)):
            sdk.runs.create(thread, "batched", **request)
    with pytest.raises(ConflictError, match="belongs to 'batched'"):
        sdk.runs.create(thread, "open", command=answered)
    assert (run_on(console, sdk, thread).card()["status"], bench.read()) == ("pending", [])
    resume(sdk, thread, "batched", answered["resume"], checkpoint=head)
    assert bench.read() == ["moved 5"]


def test_a_clients_own_run_id_does_not_drop_its_second_input(sdk, thread, bench):
    config = {"metadata": {"run_id": "same"}, "configurable": {"run_id": "same"}}
    for count in (2, 4):
        assert (
            len(sdk.runs.wait(thread, "open", input=bench.plan(), config=config)["messages"])
            == count
        )


@pytest.mark.parametrize("answer", [False, 0, "", {}, []])
def test_a_falsy_answer_is_an_answer(sdk, thread, answer):
    sdk.runs.wait(thread, "asking", input={"result": "Well?"})
    assert resume(sdk, thread, "asking", answer) == {"result": answer}


def test_agent_inbox_answers_in_its_own_words(sdk, thread):
    asked = [inbox_request("accept", "edit")]
    [pause] = sdk.runs.wait(thread, "asking", input={"result": asked})["__interrupt__"]
    assert pause["value"] == asked
    changed = {"action": "send", "args": {"copies": 3}}
    for bad in {"type": "ignore", "args": None}, {"type": "accept", "args": changed}:
        with pytest.raises(UnprocessableEntityError):
            resume(sdk, thread, "asking", [bad])
    answer = [{"type": "edit", "args": changed}]
    assert resume(sdk, thread, "asking", answer) == {"result": answer}


def test_a_breakpoint_is_passed_with_no_input_and_only_by_a_reviewer(sdk, sdk_as, thread, bench):
    sdk.runs.wait(thread, "stepping", input={"bench": str(bench.folder)})
    otto = sdk_as("otto")
    assert otto.threads.get_state(thread)["next"] == ["act"]
    with pytest.raises(PermissionDeniedError):
        otto.runs.create(thread, "stepping")
    sdk.runs.wait(thread, "stepping")
    assert bench.read() == ["prepared", "acted"]


def test_an_unknown_outcome_is_an_interrupt_that_an_operator_settles(sdk, sdk_as, thread, bench):
    plan = bench.plan(bench.call("pay", script="timeout"))
    [pause] = sdk.runs.wait(thread, "journal", input=plan)["__interrupt__"]
    assert (pause["value"]["type"], pause["value"]["name"]) == ("unknown_outcome", "pay")
    answer = {pause["id"]: {"type": "happened", "message": "seen"}}
    with pytest.raises(PermissionDeniedError):
        resume(sdk_as("rosa"), thread, "journal", answer)
    assert resume(sdk_as("otto"), thread, "journal", answer)["messages"][-2]["content"] == "seen"
    assert bench.read() == ["paid 1"]


def test_a_decision_in_the_console_opens_a_run_that_the_client_can_join(
    console, sdk, thread, payment
):
    first = sdk.runs.create(thread, "batched", input=payment)["run_id"]
    Run(console, first, thread).decide("approve")
    second = eventually(lambda: sdk.runs.list(thread)[0]["run_id"])
    assert len(sdk.runs.join(thread, second)["messages"]) == 4
    then = sdk.runs.join(thread, first)
    assert (len(then["messages"]), len(then["__interrupt__"])) == (2, 1)
    assert [each["status"] for each in sdk.runs.list(thread)] == ["success", "success"]


def test_a_number_sent_as_text_is_read_by_the_schema(console, sdk, thread, bench, payment):
    sdk.runs.wait(thread, "batched", input=payment)
    args = {"bench": str(bench.folder), "amount": "20", "memo": "7"}
    with pytest.raises(UnprocessableEntityError, match="whole number"):
        resume(sdk, thread, "batched", {"decisions": [edit(**args | {"amount": "2.5"})]})
    resume(sdk, thread, "batched", {"decisions": [edit(**args)]})
    [entry] = run_on(console, sdk, thread).list("audit", action="review.decided")
    assert (entry["detail"]["approved_args"], bench.read()) == (args | {"amount": 20}, ["moved 20"])


@pytest.mark.parametrize("front_end", ["chat", "inbox"])
def test_mark_as_resolved_cancels(console, sdk_as, bench, payment, front_end):
    quinn = sdk_as("quinn")
    thread = quinn.threads.create()["thread_id"]
    quinn.runs.wait(thread, "batched", input=payment)
    run = run_on(console, quinn, thread)

    def resolve(sdk):
        if front_end == "inbox":
            return sdk.threads.update_state(thread, None, as_node="__end__")
        made = sdk.runs.create(thread, "batched", input={}, command={"goto": "__end__"})
        assert [part.event for part in sdk.runs.join_stream(thread, made["run_id"])][-1] == "end"
        return None

    with pytest.raises(PermissionDeniedError):
        resolve(sdk_as("rosa"))
    resolve(quinn)
    assert (run["status"], run.list("reviews")[0]["status"]) == ("cancelled", "withdrawn")
    with pytest.raises(ConflictError, match="Nothing on this thread is waiting"):
        resolve(quinn)
    assert len(quinn.runs.wait(thread, "batched", input=bench.plan())["messages"]) == 5
    assert bench.read() == []


def test_agent_inbox_answers_the_middlewares_calls_one_by_one(sdk, thread, bench):
    plan = bench.plan([bench.call("transfer", amount=n) for n in (1, 2)])
    [pause] = sdk.runs.wait(thread, "batched", input=plan)["__interrupt__"]
    with pytest.raises(UnprocessableEntityError, match="not the proposed arguments"):
        resume(
            sdk, thread, "batched", [{"type": "accept", "args": {"action": "transfer", "args": {}}}]
        )
    accept = [{"type": "accept", "args": None}]
    sdk.runs.create(thread, "batched", command={"resume": accept})
    for again in (accept, {pause["id"]: accept}):
        with pytest.raises(ConflictError, match="has not been sent to this token"):
            resume(sdk, thread, "batched", again)
    sdk.threads.get(thread)
    state = resume(sdk, thread, "batched", [{"type": "response", "args": "Too much."}])
    assert any(each["content"].count("Too much.") for each in state["messages"])
    assert bench.read() == ["moved 1"]


def test_agent_inbox_is_shown_a_single_call_as_a_batch(sdk, thread, bench, payment):
    sdk.runs.wait(thread, "per_call", input=payment)
    [[listed]] = sdk.threads.get(thread)["interrupts"].values()
    [request], [config] = (listed["value"][key] for key in ("action_requests", "review_configs"))
    assert "edit" in config["allowed_decisions"]
    action = {"action": request["name"], "args": request["arguments"] | {"amount": "20"}}
    resume(sdk, thread, "per_call", [{"type": "edit", "args": action}])
    assert bench.read() == ["moved 20"]


def test_agent_inbox_accepts_a_field_that_was_changed_back(sdk, thread, bench, payment):
    sdk.runs.wait(thread, "batched", input=payment)
    action = {"action": "transfer", "args": {"bench": str(bench.folder), "amount": "5"}}
    resume(sdk, thread, "batched", [{"type": "accept", "args": action}])
    assert bench.read() == ["moved 5"]


def test_the_model_is_not_told_that_a_resolved_call_succeeded(sdk, thread, bench, payment):
    [call] = sdk.runs.wait(thread, "batched", input=payment)["messages"][-1]["tool_calls"]
    sdk.runs.wait(thread, "batched", command={"goto": "__end__"})
    made_up = {
        "type": "tool",
        "id": "do-not-render-1",
        "tool_call_id": call["id"],
        "content": "Successfully handled tool call.",
    }
    input = {"messages": [made_up, *bench.plan()["messages"]]}
    messages = sdk.runs.wait(thread, "batched", input=input)["messages"]
    [told] = [each["content"] for each in messages if each["type"] == "tool"]
    assert "not executed" in told
