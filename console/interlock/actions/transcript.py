"""Keeps what was said in a run, and the state after each of its steps."""

import dataclasses

from django.db import transaction

from interlock import live
from interlock.actions import masking
from interlock.actions.transitions import lock_run_for
from interlock.models import Attempt, Batch, Message, Run, Step
from interlock.protocol import masks
from interlock.protocol.wire import Note, Said


@transaction.atomic
def note(attempt: Attempt, news: Note) -> None:
    run = lock_run_for(attempt)
    if run.masks:
        # A call may show here before the transcript has it, or without ever getting there.
        masking.learn(run, masks.calls_in([news.events, news.step and news.step.state]))
    if news.messages:
        _note_messages(run, attempt, news.messages)
    if news.step:
        step = Step(thread_id=run.thread_id, run=run, key=news.key, **vars(news.step))
        Step.objects.bulk_create([step], ignore_conflicts=True)
    if news.events:
        batch = Batch(leg=run.legs.get(ended_at=None), key=news.key, events=news.events)
        Batch.objects.bulk_create([batch], ignore_conflicts=True)
        live.leg_changed(run.pk)


def _note_messages(run: Run, attempt: Attempt, messages: list[Said]) -> None:
    calls = [(call["name"], call["args"]) for said in messages for call in said.tool_calls]
    changes = {"typing": ""}
    with masking.secrets_of(run, calls) as secrets:
        for said in messages:
            fields = dataclasses.asdict(said) | {"text": secrets.hide(said.text)}
            for call in fields["tool_calls"]:
                call["args"] = secrets.hide_args(
                    call["args"], masks.paths_of(run.masks, call["name"])
                )
            if model := fields.pop("model"):
                changes["model"] = model
            # One statement each, so that their times give their order.
            row = Message(thread_id=run.thread_id, run=run, **fields)
            Message.objects.bulk_create([row], ignore_conflicts=True)
    Attempt.objects.filter(pk=attempt.pk).update(**changes)
    live.run_changed(run.pk)


def typing(attempt: Attempt, text: str) -> None:
    if Attempt.objects.filter(pk=attempt.pk, ended_at=None).update(typing=text):
        live.run_changed(attempt.run_id)
