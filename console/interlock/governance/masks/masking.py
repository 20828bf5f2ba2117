"""Masks values before they are stored, so that no reader of a row has to remember to.

Only the `Secret` table, LangGraph's own data, steps and stream events hold the real values, the
last three also in their pieces. No page reads those, and `runs.thread_states` masks steps and
events as it reads them.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

import pgtrigger
from django.db.models import QuerySet

from interlock.governance.masks import masked_values
from interlock.governance.reviews import card_parts
from interlock.models import (
    Comment,
    Effect,
    Message,
    OutsideCall,
    Preview,
    Proposal,
    Review,
    Ruling,
    Run,
    Secret,
    Thread,
    Vote,
)
from interlock.protocol import masks, titles, values
from interlock.protocol.masks import Secrets
from interlock.protocol.values import Json
from interlock.runs import large_values, long_texts


@contextmanager
def secrets_of(run: Run, calls: Iterable[tuple[str, Json]] = ()) -> Iterator[Secrets]:
    """The thread's secrets, with those in `calls` added. The caller holds the thread's lock."""
    found = masked_values.of_run(run)
    found.names = masks.names_in(run.masks)
    for tool, args in calls:
        found.learn(args, masks.paths_of(run.masks, tool))
    if found.new:
        _hide_in_earlier_rows(run, found)
    yield found
    new = [
        Secret(thread_id=run.thread_id, placeholder=placeholder, value=value)
        for placeholder, value in found.new.items()
    ]
    Secret.objects.bulk_create(new, ignore_conflicts=True)


def hide(run: Run, value: Json) -> Json:
    with secrets_of(run) as found:
        return found.hide(value)


def hide_args(run: Run, tool: str, args: Json) -> Json:
    with secrets_of(run, [(tool, args)]) as found:
        return found.hide_args(args, masks.paths_of(run.masks, tool))


def for_audit(run: Run, typed: Json) -> Json:
    """What goes into a run may later turn out to be a secret, and entries cannot be changed."""
    if run.masks:
        return masked_values.stand_in(typed)
    # Nor can they be deleted, so they take no more than an ordinary request can hold.
    written = json.dumps(typed, ensure_ascii=False, separators=(",", ":"))
    is_large = len(written) > values.MAX_BODY
    return f"[sha256:{values.digest(typed)}]" if is_large else typed


def _hide_in_earlier_rows(run: Run, found: Secrets) -> None:
    """A value is usually in the user's message before any call shows that it is a secret."""
    thread = run.thread_id
    inputs_before = dict(Run.objects.filter(thread=thread).values_list("pk", "input"))
    shown: list[tuple[QuerySet[Any], str]] = [
        (Message.objects.filter(thread=thread), "text tool_calls attachments"),
        (Run.objects.filter(thread=thread), "title input error trace"),
        (Thread.objects.filter(pk=thread).exclude(outside_key=""), "metadata"),
        (Ruling.objects.filter(run__thread=thread), "facts error"),
        (Effect.objects.filter(thread=thread), "args error"),
        (Proposal.objects.filter(thread=thread), "args"),
        (OutsideCall.objects.filter(run__thread=thread), "context message"),
        (Review.objects.filter(run__thread=thread, run__is_outside=True), "schema"),
        (Preview.objects.filter(review__run__thread=thread), "value problem"),
        (Comment.objects.filter(review__run__thread=thread), "text"),
        (Vote.objects.filter(review__run__thread=thread), "message"),
        (
            Review.objects.filter(run__thread=thread),
            "args description value raised problem rule_error decision_message decision_args "
            "decision_value",
        ),
    ]
    with pgtrigger.ignore("interlock.Review:decided_once"):
        for rows, names in shown:
            for row in rows.values("pk", *names.split()):
                changed = {name: found.hide(row[name]) for name in names.split()}
                if any(changed[name] != row[name] for name in changed):
                    rows.filter(pk=row["pk"]).update(**changed)
    _hide_in_long_values(thread, found)
    card_parts.hide(thread, found)
    # A title may hold a value that was cut short or put on one line, where no search finds it.
    for run_id, input in Run.objects.filter(thread=thread).values_list("pk", "input"):
        if input != inputs_before[run_id]:
            Run.objects.filter(pk=run_id).update(title=titles.of(input))
    if run.is_outside:
        [metadata] = Thread.objects.filter(pk=thread).values_list("metadata", flat=True)
        if name := metadata.get("name"):
            Run.objects.filter(thread=thread).update(title=titles.of(name))


def _hide_in_long_values(thread: UUID, found: Secrets) -> None:
    for message in Message.objects.filter(thread=thread, long_length__isnull=False):
        [text] = long_texts.texts_of([message])
        if (hidden := found.hide(text)) != text:
            Message.objects.filter(pk=message.pk).update(**long_texts.fields(thread, hidden))
    for run in Run.objects.filter(thread=thread).only("thread", "output"):
        output = long_texts.output(run)
        if (hidden := found.hide(output)) != output:
            Run.objects.filter(pk=run.pk).update(output=large_values.shrunk(thread, hidden))
