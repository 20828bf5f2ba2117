"""Regenerate and Edit, for graphs that keep their state in other ways."""

from tests.support.console import sdk_of


def test_a_deep_agent_keeps_each_message_once(forms, bench):
    with sdk_of(forms, "ana") as sdk:
        thread = sdk.threads.create()["thread_id"]

        def ids(state):
            return [message["id"] for message in state.get("messages", [])]

        def before(message_id):
            history = sdk.threads.get_history(thread, limit=100)
            return [s for s in history if message_id in ids(s["values"])][-1]["parent_checkpoint"]

        sdk.runs.wait(thread, "deep", input=bench.plan())
        old = ids(sdk.runs.wait(thread, "deep", input=bench.plan()))
        for _ in range(2):
            new = ids(sdk.runs.wait(thread, "deep", checkpoint=before(old[3])))
            assert (new[:3], len(new), new[3] in old) == (old[:3], 4, False)
            old = new
        new = ids(sdk.runs.wait(thread, "deep", input=bench.plan(), checkpoint=before(old[2])))
        assert (len(new), set(new) & set(old)) == (4, set(old[:2]))
        assert ids(sdk.runs.wait(thread, "deep", input=bench.plan()))[:-2] == new
