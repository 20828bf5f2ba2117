"""Five stories, each told as its exact audit trail and its side effects."""

from interlock.governance.calls import guard, journal, refusals
from interlock.governance.reviews import deciding
from interlock.models import AuditEntry, Message
from interlock.protocol import endings, verdicts, wire
from interlock.protocol.states import EffectKind, EffectStatus
from interlock.protocol.wire import Note
from interlock.runs import lifecycle, transcript, undoing
from tests.support import rows


def trail(run):
    entries = AuditEntry.objects.filter(run_id=run.pk).order_by("seq")[2:]
    return [f"{entry.action} by {entry.owner}" for entry in entries]


def finish(attempt, status, call=None):
    verdict = guard.begin(attempt, call or rows.begin())
    result = ("json", b"1") if status == "succeeded" else None
    outcome = wire.Finish(effect_id=verdict.effect_id, status=EffectStatus(status), result=result)
    journal.finish(attempt, outcome)


def test_a_denial(people):
    [review] = rows.waiting(people.otto)
    deciding.decide(person=people.rosa, review_id=review.pk, body={"type": "reject"})
    attempt, _ = rows.claim(review.run)
    assert isinstance(guard.begin(attempt, rows.begin("again")), verdicts.Tell)
    run = rows.end(attempt, endings.Succeeded(None))
    assert trail(run) == [
        "review.opened by model",
        "run.waiting by workflow",
        "review.decided by human",
        "run.queued by human",
        "run.running by executor",
        "call.refused by policy",
        "run.succeeded by workflow",
    ]
    assert not run.effects.exists()


def test_a_cancel_mid_tool(people):
    attempt = rows.running(people.otto)
    guard.begin(attempt, rows.begin())
    lifecycle.cancel_run(person=people.otto, run_id=attempt.run_id)
    run = rows.end(attempt, endings.Lost("Stopped."))
    assert trail(run) == [
        "effect.started by executor",
        "run.cancel_requested by human",
        "run.cancelling by human",
        "effect.unknown by executor",
        "review.opened by executor",
        "run.cancelled by executor",
    ]
    assert (run.effects.get().status, run.reviews.get().status) == ("unknown", "pending")


def test_another_runs_error(people):
    old = rows.running(people.otto)
    rows.end(old, endings.Succeeded(None))
    ours, foreign = rows.running(people.otto, old.run.thread_id), rows.running(people.otto)
    guard.begin(ours, rows.begin())
    for attempt in (foreign, old):
        rows.end(attempt, endings.Failed("Boom."))
    assert (rows.status(ours.run), ours.run.error) == ("running", "")
    assert (trail(ours.run), ours.run.effects.get().status) == (
        ["effect.started by executor"],
        "started",
    )
    assert (old.run.status, foreign.run.status) == ("succeeded", "failed")


def test_a_rewind(people):
    attempt = rows.running(people.otto)
    fields = dict.fromkeys(("key", "text", "name", "model"), "x")
    transcript.note(
        attempt,
        Note([[wire.Said(**fields, namespace="", role="human", is_error=False, tool_calls=[])]]),
    )
    finish(attempt, "succeeded")
    run = rows.end(attempt, endings.Succeeded(None))
    plan = undoing.rewind(person=people.otto, message_id=Message.objects.get().pk)
    assert trail(run)[-2:] == ["run.succeeded by workflow", "thread.rewound by human"]
    assert (rows.status(run), Message.objects.get().active) == ("succeeded", False)
    assert [rows.status(effect) for effect in plan.effects] == ["succeeded"]
    later, job = rows.claim(rows.queued(people.otto, run.thread_id))
    assert (job.rewind, job.noted) == (wire.Rewind(str(run.pk), "x"), frozenset())
    again = rows.begin("again", kind=EffectKind.IRREVERSIBLE)
    assert isinstance(guard.begin(later, again), verdicts.Duplicate)


def test_a_timeout_after_an_external_commit(people):
    attempt = rows.running(people.otto)
    finish(attempt, "unknown")
    run = rows.end(attempt, endings.Paused([], [guard.begin(attempt, rows.begin())]))
    body = {"type": "happened", "message": "receipt 7"}
    deciding.decide(person=people.otto, review_id=run.reviews.get().pk, body=body)
    assert guard.begin(rows.claim(run)[0], rows.begin()) == verdicts.Replay(("typed", b"receipt 7"))
    assert trail(run) == [
        "effect.started by executor",
        "effect.unknown by executor",
        "review.opened by executor",
        "run.waiting by executor",
        "review.decided by human",
        "effect.happened by human",
        "run.queued by human",
        "run.running by executor",
    ]
    assert run.effects.get().tries == 1


def test_a_repeat_that_neither_gate_nor_guard_can_refuse_cancels_the_run(people):
    [review] = rows.waiting(people.otto, rows.call("", interrupt_id="first"))
    deciding.decide(person=people.rosa, review_id=review.pk, body={"type": "reject"})
    attempt, _ = rows.claim(review.run)
    again = rows.call("", interrupt_id="second", allowed=("approve",))
    assert isinstance(refusals.answer(attempt, [again]), verdicts.Halt)
    assert trail(review.run)[-1] == "run.cancelling by policy"
