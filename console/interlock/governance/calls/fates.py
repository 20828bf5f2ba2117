"""What became of a call that has no result in its thread, in words for the model."""

from uuid import UUID

from interlock.governance.calls import call_history
from interlock.governance.masks import masked_values
from interlock.models import Effect, Proposal
from interlock.protocol.states import EffectKind, EffectStatus, RunStatus
from interlock.protocol.verdicts import Replay, Tell
from interlock.protocol.wire import LostCall, Recall

UNSEEN = Tell(
    f"{call_history.UNKNOWN} The graph's own code had it, and left no result.", unknown=True
)


def answer(thread_id: UUID, asked: Recall) -> Replay | Tell | None:
    proposal = Proposal.objects.filter(thread=thread_id, identity=asked.proposal_id).first()
    known = _of_proposal(proposal) if proposal else call_history.recall(thread_id, asked.call_key)
    if not asked.is_offered:
        return known
    # A graph that came to its end with a call open has left that call to its caller.
    is_left = known == UNSEEN and proposal and proposal.run.status == RunStatus.SUCCEEDED
    return None if known == call_history.NOT_STARTED or is_left else known


def lost_calls(thread_id: UUID, checkpoint_id: str) -> list[LostCall]:
    """The calls of one step that had an effect, or may have had one, oldest first."""
    effects = Effect.objects.filter(thread=thread_id, checkpoint_id=checkpoint_id, outer=None)
    lasting = [
        effect
        for effect in effects.exclude(kind=EffectKind.READ_ONLY)
        if effect.status != EffectStatus.FAILED or effect.inner.exists()
    ]
    proposals = Proposal.objects.filter(thread=thread_id)
    unseen = proposals.filter(checkpoint_id=checkpoint_id, call_key="")
    rows: list[Effect | Proposal] = [*lasting, *(p for p in unseen if _of_proposal(p) == UNSEEN)]
    if not rows:
        return []
    carried_out = proposals.filter(call_key__in=[effect.call_key for effect in lasting])
    identities = dict(carried_out.values_list("call_key", "identity"))
    reveal = masked_values.of_thread(thread_id).reveal
    return [
        LostCall(
            key=row.pk.hex,
            proposal_id=identities.get(row.call_key, "")
            if isinstance(row, Effect)
            else row.identity,
            namespace=row.namespace,
            tool=row.tool,
            args=reveal(row.args),
            known=call_history.fate_of(row) if isinstance(row, Effect) else UNSEEN,
        )
        for row in sorted(rows, key=lambda row: row.created_at)
    ]


def _of_proposal(proposal: Proposal) -> Replay | Tell:
    thread_id = proposal.thread_id
    known = call_history.recall(thread_id, proposal.call_key or proposal.key)
    if known != call_history.NOT_STARTED:
        return known
    if proposal.call_key or not proposal.was_handed_over:
        return call_history.refused(thread_id, proposal.key) or call_history.NOT_STARTED
    # The code that had it asked about this very call, and never got an answer.
    reviews = call_history.reviews_of(thread_id, proposal.key)
    return call_history.NOT_STARTED if reviews and reviews[-1].decision is None else UNSEEN
