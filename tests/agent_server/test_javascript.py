from pathlib import Path

from tests.support import javascript


def test_the_javascript_sdk_chats_decides_rewinds_and_reconnects(console, bench, payment):
    given = {
        "apiUrl": f"{console.url}/langgraph",
        "apiKey": console.tokens["ana"],
        "bench": str(bench.folder),
        "payment": payment["messages"][0]["content"],
    }
    seen = javascript.run(Path(__file__).with_name("chat.mjs"), given)

    def said(step, field="content"):
        return [message[field] for message in seen[step]["messages"]]

    assert said("chat") == ["[]", "All done."]
    assert seen["paused"]["asked"]["action_requests"][0]["args"]["amount"] == 5
    assert said("approved")[-2:] == ["moved 5", "All done."]
    assert seen["approved"]["tools"] == ["on_tool_start", "on_tool_end"]
    assert bench.read() == ["moved 5", "moved 20"]

    old, new = said("edited", "id"), said("regenerated", "id")
    assert (said("regenerated"), new[:-1]) == (said("edited"), old[:-1])
    assert new[-1] != old[-1]
    assert said("reworded") == ["[]", "All done.", "[ ]", "All done."]
    entries = console.api("GET", "audit", params={"action": "thread.rewound"})["items"]
    details = [each["detail"] for each in entries if each["detail"]["thread_id"] == seen["thread"]]
    assert sorted(len(each["effects_not_undone"]) for each in details) == [0, 2]

    halves = ["<b>First</b> half", ", second half"]
    assert seen["reconnected"] == {"connections": ["POST", "GET"], "heard": halves}
