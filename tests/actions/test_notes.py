"""An executor's notes share the transaction of the request or the ending that follows them."""

import math

from interlock.actions import attempts, runs
from interlock.models import Effect, Message, Run
from interlock.protocol.wire import Halt, Note, Said, Spend, Succeeded
from interlock.worker.notes import Notes
from interlock.worker.requests import serve
from tests.support import rows


def said(text, **more):
    fields = {"namespace": "", "role": "ai", "name": "", "model": "", "is_error": False}
    return Note([[Said(**fields, key=text, text=text, tool_calls=[])]], **more)


def texts():
    return list(Message.objects.order_by("created_at").values_list("text", flat=True))


def test_held_notes_keep_their_order_and_the_highest_count(people):
    attempt, notes = rows.running(people.otto), Notes()
    for note in said("one", tokens=10), said("two", tokens=30), said("three"):
        notes.add(note)
    assert attempts.end(
        attempt, Succeeded("done"), notes.take(), stop_confirmed=True, executor_alive=True
    )
    assert (texts(), Run.objects.get().tokens) == (["one", "two", "three"], 30)
    assert (notes.take(), notes.seconds_left()) == (None, math.inf)


def test_events_are_not_held():
    notes = Notes()
    notes.add(said("one"))
    notes.add(Note([], [("custom", 1)]))
    assert (notes.seconds_left(), notes.take().events) == (0, [("custom", 1)])


def test_a_request_that_is_repeated_records_its_note_once(people):
    attempt = rows.running(people.otto)
    for _ in range(2):
        serve(attempt, Spend(model_calls=2, tokens=10, starting=True), said("one", tokens=10))
    for _ in range(2):
        serve(attempt, rows.begin(), said("two", tokens=30))
    run = Run.objects.get()
    assert (texts(), run.tokens, run.model_calls) == (["one", "two"], 30, 2)
    assert Message.objects.get(text="two").created_at < Effect.objects.get().created_at


def test_a_cancelled_run_keeps_what_it_said(people):
    attempt = rows.running(people.otto)
    runs.cancel_run(person=people.otto, run_id=attempt.run_id)
    refusal = serve(attempt, Spend(model_calls=1, tokens=0, starting=True), said("one"))
    assert refusal == Halt("The run is being cancelled.")
    for alive, kept in (True, ["one"]), (False, ["one", "two"]):
        attempts.end(attempt, Succeeded(1), said("two"), stop_confirmed=True, executor_alive=alive)
        assert texts() == kept
    assert rows.status(attempt.run) == "cancelled"
