from interlock.audit import trail
from interlock.protocol.states import Owner
from tests.support import rows


def test_calls_that_passed_no_guard_are_worded_with_their_arguments(client, people):
    run = rows.queued(people.otto)
    client.force_login(people.aldo)
    for action, words in (
        ("call.unguarded", "The graph handled search without the guard"),
        ("call.by_provider", "provider ran search on its own side"),
    ):
        detail = {"call": action, "args": {"query": f"about {action}"}}
        entry = trail.record(action, owner=Owner.MODEL, run=run, tool="search", detail=detail)
        for path in f"/runs/{run.pk}", f"/audit/{entry.seq}":
            page = client.get(path).text
            assert words in page
            assert f"about {action}" in page
