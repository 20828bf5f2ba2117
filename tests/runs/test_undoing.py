import pytest

from tests.support.console import Run


def messages(run, role):
    return [message for message in run.list("messages") if message["role"] == role]


def rewind(run, role="human", index=0, status=None, who="otto"):
    path = f"messages/{messages(run, role)[index]['id']}/rewind"
    return run.console.api("POST", path, who, status, json={"reason": "wrong turn"})


def paying(console, bench, *amounts, after=None, agent="journal", tool="pay"):
    run = console.start(agent, bench.plan(*(bench.call(tool, amount=n) for n in amounts)), after)
    run.ending()
    return run


@pytest.mark.parametrize("agent", ["journal", "crew"])
def test_a_rewind_leaves_later_turns_out_of_the_context_and_undoes_nothing(console, bench, agent):
    first = paying(console, bench, 1, agent=agent)
    second, third = (paying(console, bench, n, after=first, agent=agent) for n in (2, 3))
    preview = console.api("GET", f"messages/{messages(second, 'human')[0]['id']}/rewind")
    assert all(message["active"] for message in second.list("messages"))
    assert rewind(second) == preview
    assert [effect["args"]["amount"] for effect in preview["effects_not_undone"]] == [2, 3]
    active = [{m["active"] for m in run.list("messages")} for run in (first, second, third)]
    assert active == [{True}, {False}, {False}]
    for told in (["receipt 1", "receipt 4"], ["receipt 1", "receipt 4", "receipt 4"]):
        assert paying(console, bench, 4, after=first, agent=agent).results() == told
    assert bench.read()[:3] == ["paid 1", "paid 2", "paid 3"]
    entry = second.list("audit")[-1]
    assert (entry["action"], entry["actor"]) == ("thread.rewound", "otto")


def test_a_rewind_to_the_first_message_empties_the_thread_but_not_the_journal(console, bench):
    first = paying(console, bench, 1, tool="wire")
    rewind(first)
    [told] = paying(console, bench, 1, after=first, tool="wire").results()
    assert (told[:16], bench.read()) == ("ALREADY_EXECUTED", ["paid 1"])


def test_a_rewind_can_go_into_the_middle_of_a_run_and_then_further_back(console, bench):
    first = paying(console, bench, 1, 2, 3)
    assert len(rewind(first, "ai", 2)["effects_not_undone"]) == 1
    assert paying(console, bench, after=first).results() == ["receipt 1", "receipt 2"]
    rewind(first, "ai", 1)
    assert paying(console, bench, after=first).results() == ["receipt 1"]


def test_a_subgraphs_own_history_is_rewound_with_the_thread(console, bench):
    def say(amount, after=None):
        run = console.start(
            "chat_with_memory", bench.plan(bench.call("transfer", amount=amount)), after
        )
        assert run.ending() == "succeeded", run["error"]
        return run

    first = say(1)
    rewind(say(2, first))
    assert say(3, first)["output"]["messages"][-1]["content"] == "moved 1, moved 3"


def test_only_an_operator_rewinds_and_only_an_idle_thread(console, bench):
    first = paying(console, bench, 1, agent="journal_gated")
    rewind(first, who="rosa", status=403)
    rewind(first, "tool", status=422)
    waiting = console.start("journal_gated", bench.plan(bench.call("wire")), after=first)
    waiting.card()
    assert waiting.id in rewind(first, status=409)["detail"]
    waiting.cancel()
    rewind(waiting)
    rewind(waiting, status=409)
    assert paying(console, bench, after=first, agent="journal_gated").results() == ["receipt 1"]


def compensate(run, status=None, who="otto"):
    path = f"effects/{run.list('effects')[0]['id']}/compensate"
    started = run.console.api("POST", path, who, status, json={"reason": "mistake"})
    return started if status else Run(run.console, started["id"], started["thread_id"])


def test_an_effect_is_compensated_once_as_an_effect_of_its_own(console, bench):
    run = paying(console, bench, 5, tool="wire")
    compensate(run, status=403, who="rosa")
    undo = compensate(run)
    compensate(run, status=409)
    assert (undo.ending(), undo["output"]) == ("succeeded", "paid back")
    assert "already been compensated" in compensate(run, status=409)["detail"]
    assert bench.read() == ["paid 5", "undid receipt 5"]
    assert undo.effects() == [("compensate:wire", "succeeded")]
    assert run.actions()[-2:] == ["effect.compensation_requested", "effect.compensated"]
    assert paying(console, bench, after=run).results() == ["receipt 5"]


def test_a_compensation_that_times_out_is_unknown_like_any_effect(console, bench):
    run = paying(console, bench, 5, tool="wire")
    bench.touch("bank is down")
    undo = compensate(run)
    undo.card()
    undo.cancel()
    assert "Settle that first" in compensate(run, status=409)["detail"]
    undo.settle("happened")
    assert (run.list("effects")[0]["compensated"], len(bench.read())) == (True, 2)


def test_a_plain_functions_effect_can_be_compensated(console, bench):
    run = console.start("paying_node", {"bench": str(bench.folder), "result": "ok"})
    run.ending()
    assert (compensate(run).ending(), bench.read()) == ("succeeded", ["paid 1", "undid charge"])


def test_a_tool_that_declares_no_compensation_is_refused(console, bench):
    assert "does not declare" in compensate(paying(console, bench, 1), status=409)["detail"]
