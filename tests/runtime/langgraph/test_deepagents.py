import json

import pytest

from tests.support.console import eventually

both = pytest.mark.parametrize("agent", ["deep", "deep_blocking"])


def task(*turns, to="clerk"):
    plan = json.dumps([turn if isinstance(turn, list) else [turn] for turn in turns])
    return {"name": "task", "args": {"description": plan, "subagent_type": to}}


def transfers(bench, *amounts):
    return [bench.call("transfer", amount=amount) for amount in amounts]


def by_amount(run):
    return {card["args"]["amount"]: card for card in run.cards()}


def rewind_to(message, console):
    console.api("POST", f"messages/{message['id']}/rewind", json={"reason": "wrong turn"})


@both
@pytest.mark.parametrize("where", ["top", "clerk", "general-purpose"])
def test_calls_are_approved_edited_and_rejected(forms, bench, agent, where):
    calls = transfers(bench, 1, 2, 3)
    run = forms.start(agent, bench.plan(calls if where == "top" else task(calls, to=where)))
    cards = by_amount(run)
    forms.decide(cards[3], "reject", message="not this one")
    forms.decide(cards[2], "edit", status=422, args=cards[2]["args"] | {"amount": "lots"})
    forms.decide(cards[2], "edit", args=cards[2]["args"] | {"amount": 22})
    forms.decide(cards[1], "approve")
    assert run.ending() == "succeeded", run["error"]
    assert (sorted(bench.read()), len(run.list("reviews"))) == (["moved 1", "moved 22"], 3)
    assert any("not this one" in message["text"] for message in run.list("messages"))


@both
def test_two_subagents_that_use_the_same_call_id_keep_their_own_decisions(forms, bench, agent):
    one, two, three = (bench.call("transfer", id="call_0", amount=n) for n in (1, 2, 3))
    run = forms.start(agent, bench.plan([task(one, three), task(two)]))
    cards = by_amount(run)
    assert sorted(cards) == [1, 2]
    forms.decide(cards[1], "reject")
    forms.decide(cards[2], "approve")
    assert (run.card()["args"]["amount"], bench.read()) == (3, ["moved 2"])
    run.decide("approve")
    assert (run.results(), bench.read()) == (["All done."] * 2, ["moved 2", "moved 3"])


def test_a_built_in_file_tool_is_gated_and_edited(forms, bench):
    path = {"file_path": "/a.txt"}
    write = {"name": "write_file", "args": path | {"content": "old"}}
    edit = {"name": "edit_file", "args": path | {"old_string": "old", "new_string": "new"}}
    run = forms.start("deep", bench.plan(write, edit, {"name": "read_file", "args": path}))
    run.decide("edit", args=run.card()["args"] | {"new_string": "reviewed"})
    assert "reviewed" in run.results()[-1]
    assert [effect["kind"] for effect in run.list("effects")][-1] == "read_only"


def test_a_cancel_at_a_card_heals_with_what_was_decided(forms, bench):
    run = forms.start("deep", bench.plan(transfers(bench, 1, 2)))
    forms.decide(by_amount(run)[1], "reject", message="wrong account")
    run.cancel()
    for _ in range(2):
        rejected, undecided = forms.start("deep", bench.plan(), after=run).results()
        assert "wrong account" in rejected
        assert "was not executed" in undecided
    assert bench.read() == []


def test_a_cancel_inside_a_subagent_heals_with_its_inner_calls(forms, bench):
    write = {"name": "write_file", "args": {"file_path": "/a.txt", "content": "kept"}}
    run = forms.start("deep", bench.plan([write, task(*transfers(bench, 1), bench.call("hold"))]))
    run.decide("approve")
    bench.pids()
    eventually(lambda: ("write_file", "succeeded") in run.effects())
    run.cancel()
    assert run.ending() == "cancelled"
    read = {"name": "read_file", "args": {"file_path": "/a.txt"}}
    _, told, content = forms.start("deep", bench.plan(read), after=run).results()
    assert all(words in told for words in ("transfer", "hold", "unknown"))
    assert ("kept" in content, bench.read()) == (True, ["moved 1", "held"])


def test_a_rewind_takes_messages_and_files_back(forms, bench):
    def write(name, after=None):
        call = {"name": "write_file", "args": {"file_path": name, "content": "x"}}
        run = forms.start("deep", bench.plan(call), after)
        run.results()
        return run

    first = write("/one")
    rewind_to(write("/two", first).list("messages")[0], forms)
    third = write("/three", first)
    assert (len(third.results()), list(third["output"]["files"])) == (2, ["/one", "/three"])
    assert [m["type"] for m in third["output"]["messages"]] == ["human", "ai", "tool", "ai"] * 2
    rewind_to(third.list("messages")[1], forms)
    fourth = write("/four", first)
    assert (len(fourth.results()), list(fourth["output"]["files"])) == (2, ["/one", "/four"])
    rewind_to(first.list("messages")[0], forms)
    last = write("/five", first)
    assert (len(last["output"]["messages"]), list(last["output"]["files"])) == (4, ["/five"])


def test_a_rewind_of_a_cancelled_run_leaves_nothing_of_it(forms, bench):
    first = forms.start("deep", bench.plan())
    second = forms.start("deep", bench.plan(task(*transfers(bench, 1))), after=first)
    second.card()
    second.cancel()
    rewind_to(second.list("messages")[0], forms)
    third = forms.start("deep", bench.plan(), after=first)
    assert (third.results(), len(third["output"]["messages"])) == ([], 4)
