"""Stores a run's progress: its checkpoints, what was said, and the state after each step."""

import itertools
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db import DataError, transaction
from django.db.models import QuerySet

from interlock import live
from interlock.database import prepared
from interlock.governance.calls import budgets
from interlock.governance.masks import masking
from interlock.models import Attempt, Batch, Message, Run, Step
from interlock.protocol import masks, values, wire
from interlock.protocol.pieces import Reference
from interlock.runs import attachments, large_values, legs, long_texts
from interlock.runs.transitions import lock_run_for

_TICK = timedelta(microseconds=1)
_REVISED = ("text", "long_text", "long_length", "tool_calls", "attachments", "is_error")

# A note may be sent again after an outage, so these leave out a row that is there already.
_add_step = prepared.Write("""
    INSERT INTO interlock_step (
        key, created_at, thread_id, run_id, checkpoint_id, source, number, tasks, whole, state
    ) VALUES (
        %(key)s, %(created_at)s, %(thread)s, %(run)s, %(checkpoint_id)s, %(source)s, %(number)s,
        %(tasks)s, true, %(state)s
    ) ON CONFLICT DO NOTHING
""")
_add_message = prepared.Write("""
    INSERT INTO interlock_message (
        id, created_at, thread_id, run_id, key, namespace, role, name, text, long_text, long_length,
        is_error, tool_calls, attachments, step_at, active
    ) VALUES (
        %(id)s, %(created_at)s, %(thread)s, %(run)s, %(key)s, %(namespace)s, %(role)s, %(name)s,
        %(text)s, %(long_text)s, %(long_length)s, %(is_error)s, %(tool_calls)s, %(attachments)s,
        %(step_at)s, true
    ) ON CONFLICT DO NOTHING
""")
_add_events = prepared.Write("""
    INSERT INTO interlock_batch (key, leg_id, events) VALUES (%(key)s, %(leg)s, %(events)s)
    ON CONFLICT DO NOTHING
""")


@transaction.atomic
def note(attempt: Attempt, news: wire.Note) -> str:
    """Stores all of the news. If a checkpoint cannot be stored, it stores none, and says why."""
    try:
        # Before the run's lock, so that a cancel never waits for a large checkpoint.
        large_values.store(attempt.run.thread_id, news.pieces)
        for save in news.saves:
            prepared.later(save.statement, save.values)
        prepared.send()
    except (DataError, UnicodeError) as error:
        transaction.set_rollback(True)
        return str(error)
    _note_progress(lock_run_for(attempt), attempt, news)
    return ""


def _note_progress(run: Run, attempt: Attempt, news: wire.Note) -> None:
    said = [each for item in news.items if isinstance(item, list) for each in item]
    calls = [(call["name"], call["args"]) for each in said for call in each.tool_calls]
    # A call may show in a state before the transcript has it, or without ever getting there.
    calls += news.calls
    # The rows' times give their order.
    times = (run.locked_at + _TICK * count for count in itertools.count())
    with masking.secrets_of(run, calls) as secrets:
        for item in news.items:
            if isinstance(item, wire.Step):
                step = Step(thread_id=run.thread_id, run=run, created_at=next(times), **vars(item))
                _add_step(step)
            else:
                _note_messages(run, item, secrets, times)
    _count_refusals(run, said)
    if news.dropped:
        _active(run).filter(key__in=news.dropped).update(dropped=True)
        live.run_changed(run.pk)
    if said:
        model = next((each.model for each in reversed(said) if each.model), None)
        prepared.later(
            "UPDATE interlock_attempt SET typing = '', model = coalesce(%s, model) WHERE id = %s",
            [model and values.storable(model), attempt.pk],
        )
        live.run_changed(run.pk)
    if news.replies:
        budgets.count(run, attempt, news.replies)
    if news.events:
        events = [
            (name, None, data.digest.hex()) if isinstance(data, Reference) else (name, data)
            for name, data in news.events
        ]
        _add_events(Batch(leg=legs.latest(run), key=news.key, events=events))
        live.leg_changed(run.pk)


def _count_refusals(run: Run, said: list[wire.Said]) -> None:
    """A loop on a denied call, or on a tool that does not exist, never reaches the journal."""
    errors = [each.text for each in said if each.role == "tool" and each.is_error]
    has_no_tool_started = run.step == "model"
    if errors and has_no_tool_started:
        replies = Message.objects.filter(run=run, role="ai").order_by("-created_at")
        calls = replies.values_list("tool_calls", flat=True).first() or []
        asked = [[call["name"], call["args"]] for call in calls]
        budgets.count_exchange(run, values.digest([asked, errors])[:10])


def _note_messages(
    run: Run, messages: list[wire.Said], secrets: masks.Secrets, times: Iterator[datetime]
) -> None:
    step_at = next(times)
    for said in messages:
        calls = [
            call
            | {"args": secrets.hide_args(call["args"], masks.paths_of(run.masks, call["name"]))}
            for call in said.tool_calls
        ]
        fields = vars(said) | long_texts.fields(run.thread_id, secrets.hide(said.text))
        fields["tool_calls"] = calls
        fields["attachments"] = secrets.hide(attachments.set_apart(run.thread_id, said.attachments))
        del fields["model"], fields["is_revision"]
        if said.is_revision:
            # What a subagent does to its own copy of a message leaves the root graph's as it is.
            own = {"namespace": said.namespace} if said.namespace else {}
            changes = {name: fields[name] for name in _REVISED}
            _active(run).filter(key=said.key, **own).update(**changes, dropped=False)
            continue
        row = Message(
            thread_id=run.thread_id, run=run, step_at=step_at, created_at=next(times), **fields
        )
        _add_message(row)


def _active(run: Run) -> QuerySet[Message]:
    return Message.objects.filter(thread=run.thread_id, active=True)


def typing(attempt: Attempt, text: str) -> None:
    if Attempt.objects.filter(pk=attempt.pk, ended_at=None).update(typing=text):
        live.run_changed(attempt.run_id)
