"""Rows whose values are in pieces read like any other."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from interlock.accounts.people import create_token
from interlock.governance.calls import guard, journal
from interlock.governance.masks import masking
from interlock.models import Message, Piece
from interlock.models import Step as StepRow
from interlock.protocol.cutting import Cutter
from interlock.protocol.endings import Paused, Succeeded
from interlock.protocol.states import EffectStatus
from interlock.protocol.verdicts import Replay
from interlock.protocol.wire import Finish, Note, Said, Step
from interlock.runs import large_values, long_texts, thread_states, transcript
from tests.support import rows

CARD = "4242987612345555"
LONG = " ".join(map(str, range(20_000)))


def note_step(attempt, checkpoint_id, state):
    cutter = Cutter()
    fields = {"checkpoint_id": checkpoint_id, "source": "loop", "number": 0, "tasks": []}
    step = Step(**fields, state=cutter.shrunk(state))
    transcript.note(attempt, Note([step], pieces=cutter.new))


def note_text(attempt, text):
    fields = {"key": "m", "namespace": "", "role": "tool", "name": "", "model": ""}
    transcript.note(attempt, Note([[Said(**fields, text=text, is_error=False, tool_calls=[])]]))
    return Message.objects.get(run=attempt.run)


def learn_card(run):
    run.masks = {"transfer": ["card"]}
    return masking.hide_args(run, "transfer", {"card": CARD})["card"]


def test_a_large_result_is_replayed_whole(people):
    attempt, result = rows.running(people.otto), ("bytes", LONG.encode())
    effect_id = guard.begin(attempt, rows.begin()).effect_id
    outcome = Finish(effect_id=effect_id, status=EffectStatus.SUCCEEDED, result=result)
    journal.finish(attempt, outcome)
    assert guard.begin(attempt, rows.begin()) == Replay(result)


@pytest.mark.parametrize("before", [0, 15_990, 100_000])
def test_a_secret_that_is_learnt_later_is_hidden_anywhere_in_a_long_text(people, before):
    attempt, text = rows.running(people.otto), f"{LONG[:before]} {CARD} {LONG}"
    message = note_text(attempt, text)
    note_step(attempt, "first", {"text": text})
    run = rows.end(attempt, Succeeded({"text": text}))
    hidden = text.replace(CARD, learn_card(rows.queued(people.otto, run.thread_id)))

    message.refresh_from_db()
    run.refresh_from_db()
    assert "".join(long_texts.whole_text(message)) == hidden
    assert hidden.startswith(message.text)
    assert long_texts.output(run) == thread_states.latest_values(run.thread_id) == {"text": hidden}


def test_steps_that_format_1_stored_as_changes_read_beside_later_ones(people):
    attempt = rows.running(people.otto)
    thread = attempt.run.thread_id
    stored = [{"log": [1], "n": 1}, {"log": ["add", [2]], "n": []}, {"log": [], "n": ["set", 2]}]
    for number, state in enumerate(stored):
        note_step(attempt, f"step-{number}", state)
    StepRow.objects.exclude(checkpoint_id="step-0").update(whole=False)
    assert thread_states.latest_values(thread) == {"log": [1, 2], "n": 2}

    note_step(attempt, "step-3", {"log": [LONG]})
    found = thread_states.states(thread, thread_states.steps_of(thread), 10)
    assert [state.values for state in found] == [
        {"log": [LONG]},
        {"log": [1, 2], "n": 2},
        {"log": [1, 2], "n": 1},
        {"log": [1], "n": 1},
    ]


def test_forgetting_a_threads_pieces_spares_equal_ones_of_another(people):
    erased, kept = (rows.end(rows.running(people.otto), Succeeded([LONG])) for _ in "ab")
    large_values.forget(erased.thread_id)
    assert set(Piece.objects.values_list("thread", flat=True)) == {kept.thread_id}
    assert long_texts.output(kept) == [LONG]


@pytest.mark.parametrize(
    "asked",
    [
        "POST /langgraph/threads/search",
        "GET /api/v1/runs",
        "GET /api/v1/runs?outputs=false",
        "GET /api/v1/messages",
    ],
)
def test_a_list_of_large_values_makes_a_fixed_number_of_queries(client, people, asked):
    headers = {"x-api-key": create_token("ana")}

    def queries_after_adding(count):
        for ending in [Succeeded({"text": LONG}), Paused([rows.call()])] * count:
            attempt = rows.running(people.otto)
            note_text(attempt, LONG)
            note_step(attempt, "first", {"text": LONG})
            learn_card(rows.end(attempt, ending))
        with CaptureQueriesContext(connection) as made:
            answer = client.generic(*asked.split(), "{}", "application/json", headers=headers)
        assert answer.status_code == 200
        assert (LONG in answer.text) == ("outputs=false" not in asked)
        return len(made)

    # The first request also fills caches.
    queries_after_adding(1)
    assert queries_after_adding(0) == queries_after_adding(3)
