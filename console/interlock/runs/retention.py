"""Deletes the conversation of an idle thread. What was decided and done stays on record."""

from uuid import UUID

from django.db import connection, transaction
from django.db.models.functions import Now

from interlock import live
from interlock.audit import trail
from interlock.database.sweeps import Sweep
from interlock.governance.reviews import card_parts
from interlock.models import (
    Attempt,
    Batch,
    Comment,
    Effect,
    GatewayRequest,
    Message,
    OutsideCall,
    Preview,
    Proposal,
    Run,
    Secret,
    Step,
    Thread,
)
from interlock.protocol.states import Owner
from interlock.runs import attachments, large_values
from interlock.runs.idle_threads import prunable
from interlock.runs.store import masking as store_masking

_BATCH = 100
_CHECKPOINT_TABLES = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
sweep = Sweep[UUID]("Pruning thread")


def prune_batch(days: int, *, owner: Owner) -> int:
    """How many threads it pruned. Each has a transaction, so the audit chain is held briefly."""
    pruned = 0
    due = prunable(days).exclude(pk__in=sweep.resting()).values_list("pk", flat=True)
    for thread_id in due[:_BATCH]:
        with sweep.row(thread_id):
            pruned += prune(thread_id, days, owner=owner)
    return pruned


@transaction.atomic
def prune(thread_id: UUID, days: int, *, owner: Owner) -> bool:
    thread = Thread.objects.filter(pk=thread_id)
    # A run starts under this lock.
    if not thread.select_for_update(no_key=True, skip_locked=True).values("pk"):
        return False
    # A statement of its own, so that it sees a run that committed just before the lock was won.
    if not prunable(days).filter(pk=thread_id).exists():
        return False
    messages = forget_conversation(thread_id)
    last = Run.objects.filter(thread=thread_id).latest("created_at")
    detail = {"thread_id": thread_id, "idle_days": days, "messages": messages}
    trail.record("thread.pruned", owner=owner, run=last, detail=detail)
    live.run_changed(last.pk)
    return True


def forget_conversation(thread_id: UUID) -> int:
    """Returns how many messages there were. The caller holds the thread's lock."""
    thread = Thread.objects.filter(pk=thread_id)
    thread.update(pruned_at=Now(), rewind_to=None, rewind_checkpoint="")
    with connection.cursor() as cursor:
        for table in _CHECKPOINT_TABLES:
            cursor.execute(f"DELETE FROM {table} WHERE thread_id = %s", [str(thread_id)])
    messages, _ = Message.objects.filter(thread=thread_id).only("pk").delete()
    Proposal.objects.filter(thread=thread_id).delete()
    Preview.objects.filter(review__run__thread=thread_id).delete()
    # A note is part of its decision, which stays.
    Comment.objects.filter(review__run__thread=thread_id, decision="").delete()
    card_parts.forget_conversation(thread_id)
    GatewayRequest.objects.filter(
        run_id__in=Run.objects.filter(thread=thread_id).values("pk")
    ).delete()
    Step.objects.filter(thread=thread_id).delete()
    Batch.objects.filter(leg__run__thread=thread_id).delete()
    store_masking.keep_secrets(thread_id)
    Secret.objects.filter(thread=thread_id).delete()
    attachments.forget(thread_id)
    large_values.forget(thread_id)
    runs = Run.objects.filter(thread=thread_id)
    runs.update(title="(pruned)", input={}, output={}, config={}, context={}, trace="")
    runs.update(exchanges={})
    Attempt.objects.filter(run__thread=thread_id).update(typing="")
    Effect.objects.filter(thread=thread_id).update(result=b"", result_format="")
    # A call keeps its key, by which its id is still refused, and a thread keeps its block.
    calls = OutsideCall.objects.filter(run__thread=thread_id)
    calls.update(context=None, message="", digest="", call_digest="")
    thread.exclude(outside_key="").update(metadata={})
    return messages
