"""A feed's cursor: claimed by one worker at a time, and moved only once the receiver confirms."""

import logging
import random
import uuid
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import (
    Exists,
    F,
    Func,
    IntegerField,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    TextField,
    Value,
)
from django.db.models.functions import Coalesce, Now

from interlock import live
from interlock.models import AuditEntry, Feed, Seal
from interlock.protocol.chain import GENESIS
from interlock.protocol.notices import Failure

logger = logging.getLogger(__name__)

# Twice the longest ordinary try. After this, the worker is taken to be dead.
_CLAIM = timedelta(seconds=60)
# The wait after each failed try. The last repeats for ever.
_WAIT_SECONDS = (1, 2, 5, 10, 30, 60)
_JITTER = 0.2
_LONGEST_HOLD_SECONDS = 3600
_MOST_ENTRIES = 500
# Well below the megabyte that nginx takes by default.
_MOST_BYTES = 512 * 1024
# About what an entry takes beside its detail.
_HEADER_BYTES = 550
# Not every receiver says 413 to a body that is too much for it. Some hang up, or time out.
_SHRINK_AFTER = 3


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """What one request covers: the entries after the cursor up to `seq`, and perhaps a seal."""

    seq: int
    hash: str
    count: int = 0
    size: int = 0
    seal: Seal | None = None
    # More entries were waiting than it had room for.
    is_cut: bool = False


def want(key: str, name: str, *, is_traces: bool) -> None:
    """Says that a worker is set up for this feed. Traces start now, and a webhook at the start."""
    if not Feed.objects.filter(key=key).update(wanted_at=Now()):
        start = _head() if is_traces else {}
        fields = {"name": name, "is_traces": is_traces, "room": _MOST_BYTES, **start}
        Feed.objects.get_or_create(key=key, defaults=fields)


def claim(key: str) -> Feed | None:
    """None if there is nothing new, the next try is not due, or another worker is sending."""
    newest = AuditEntry.objects.order_by("-seq").values("hash")[:1]
    has_entries = ~Q(hash=Coalesce(Subquery(newest), Value(GENESIS), output_field=TextField()))
    has_seal = Q(Exists(Seal.objects.filter(id__gt=OuterRef("seal_id"))), is_traces=False)
    due = Feed.objects.filter(has_entries | has_seal, key=key, due_at__lte=Now())
    own = uuid.uuid4()
    if not due.update(claim=own, due_at=Now() + _CLAIM):
        return None
    feed = Feed.objects.filter(key=key, claim=own).first()
    if feed and feed.seq and not AuditEntry.objects.filter(seq=feed.seq, hash=feed.hash).exists():
        _restart(feed)
    return feed


def _restart(feed: Feed) -> None:
    """Nothing says from where on the trail differs, so a webhook gets all of it again."""
    logger.error(
        'Entry %s is no longer the one that "%s" was sent: the audit trail was restored or '
        "changed. The feed starts again.",
        feed.seq,
        feed.name,
    )
    start = _head() if feed.is_traces else {}
    _held(feed).update(**({"seq": 0, "hash": GENESIS} | start), restarted_at=Now())
    feed.refresh_from_db(fields=["seq", "hash"])


def next_stretch(feed: Feed) -> Stretch:
    """At least one entry, however large. It ends at the next seal, since a body has only one."""
    # Before the entries, so that all which it seals are among them.
    seal = None if feed.is_traces else Seal.objects.filter(id__gt=feed.seal_id).first()
    entries = AuditEntry.objects.filter(seq__gt=feed.seq).order_by("seq")
    if seal:
        entries = entries.filter(seq__lte=seal.seq)
    # Postgres knows this length without reading the text.
    length = Func(F("detail"), function="octet_length", output_field=IntegerField())
    found = list(entries.values_list("seq", "hash", length)[: _MOST_ENTRIES + 1])
    seq, hash, count, size = feed.seq, feed.hash, 0, 0
    for next_seq, next_hash, detail_bytes in found[:_MOST_ENTRIES]:
        grown = size + _HEADER_BYTES + detail_bytes
        if count and grown > feed.room:
            break
        seq, hash, count, size = next_seq, next_hash, count + 1, grown
    if count < len(found):
        return Stretch(seq=seq, hash=hash, count=count, size=size, is_cut=True)
    return Stretch(seq=seq, hash=hash, count=count, size=size, seal=seal)


def prolong(feed: Feed, seconds: float) -> None:
    _held(feed).update(due_at=Now() + _CLAIM + timedelta(seconds=seconds))


def advance(feed: Feed, stretch: Stretch) -> None:
    _held(feed).update(
        seq=stretch.seq,
        hash=stretch.hash,
        seal_id=stretch.seal.pk if stretch.seal else feed.seal_id,
        sent_at=Now(),
        claim=None,
        due_at=Now(),
        failures=0,
        error="",
        # Slowly, so that few requests run into a receiver's limit again.
        room=min(feed.room + feed.room // 16 + _HEADER_BYTES, _MOST_BYTES),
    )
    if feed.error:
        live.everything_changed()


def put_off(feed: Feed, stretch: Stretch, failure: Failure) -> None:
    """No answer makes a feed give up, not even 410."""
    if failure.is_too_large and stretch.count > 1:
        _held(feed).update(claim=None, due_at=Now(), room=stretch.size // 2)
        return
    reason, failures, room = failure.reason, feed.failures + 1, feed.room
    if failure.is_too_large and stretch.count:
        reason += f" Entry {stretch.seq} alone takes {stretch.size:,} bytes. Raise its limit."
    if failures >= _SHRINK_AFTER and stretch.count > 1:
        room = stretch.size // 2
    wait: float = _WAIT_SECONDS[min(failures, len(_WAIT_SECONDS)) - 1]
    wait *= random.uniform(1 - _JITTER, 1 + _JITTER)
    wait = max(wait, min(failure.hold_seconds, _LONGEST_HOLD_SECONDS))
    due_at = Now() + timedelta(seconds=wait)
    _held(feed).update(claim=None, due_at=due_at, failures=failures, error=reason, room=room)
    if reason != feed.error:
        logger.warning('Sending the audit trail to "%s" failed. %s', feed.name, reason)
        live.everything_changed()


def _held(feed: Feed) -> QuerySet[Feed]:
    """Empty once another worker has taken over a claim that lapsed."""
    return Feed.objects.filter(key=feed.key, claim=feed.claim)


def _head() -> dict[str, object]:
    return {**(AuditEntry.objects.order_by("-seq").values("seq", "hash").first() or {})}
