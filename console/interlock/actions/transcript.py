"""Keeps what was said in a run."""

import dataclasses

from django.db import transaction

from interlock import live
from interlock.actions.transitions import lock_run_for
from interlock.models import Attempt, Message
from interlock.protocol.wire import Said


@transaction.atomic
def note(attempt: Attempt, messages: list[Said]) -> None:
    run = lock_run_for(attempt)
    for said in messages:
        fields = dataclasses.asdict(said)
        if (model := fields.pop("model")) and model != attempt.model:
            Attempt.objects.filter(pk=attempt.pk).update(model=model)
        # One statement each, so that their times give their order.
        row = Message(thread_id=run.thread_id, run=run, **fields)
        Message.objects.bulk_create([row], ignore_conflicts=True)
    live.run_changed(run.pk)
