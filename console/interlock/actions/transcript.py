"""Keeps what was said in a run."""

import dataclasses

from django.db import transaction

from interlock import live
from interlock.actions import masking
from interlock.actions.transitions import lock_run_for
from interlock.models import Attempt, Message
from interlock.protocol import masks
from interlock.protocol.wire import Said


@transaction.atomic
def note(attempt: Attempt, messages: list[Said]) -> None:
    run = lock_run_for(attempt)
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
