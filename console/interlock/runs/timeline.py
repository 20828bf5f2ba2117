"""A run's history: what was said and what was recorded, in one order.

A page reads the latest items once, and after that only those that are new or have changed.
Callers have already been allowed to read the run.
"""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeAlias
from uuid import UUID

from django.db.models import QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.functions import MD5

from interlock.audit import editors
from interlock.models import AuditEntry, Message, Run
from interlock.models.sightings import ABOUT_SIGHTINGS
from interlock.protocol.errors import NotFound
from interlock.runs import long_texts

# For each row that can still change: when it was written, and what differs after each change.
Versions: TypeAlias = dict[UUID, tuple[datetime, str]]

_BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
_MARK = re.compile(r"([0-9]{1,17})-([0-9]{1,18})-([0-9]{1,17})-\w+")
# A page that has fallen further behind than this starts again from the latest items.
_MOST_AT_ONCE = 1_000


@dataclass(frozen=True, kw_only=True)
class Place:
    """What a page has: the items from `since` on, with entries up to `seq`."""

    since: datetime
    seq: int
    messages: Versions
    effects: Versions
    # When the run was rewound, and when its thread was erased or pruned. Each changes old items.
    edition: tuple[datetime | None, datetime | None]

    @property
    def has_earlier(self) -> bool:
        return self.since > _BEGINNING

    @property
    def mark(self) -> str:
        """By this, a page that connects says what it has."""
        versions = self.messages | self.effects
        until = max((at for at, _ in versions.values()), default=_BEGINNING)
        rows = sorted((key.int, version) for key, (_, version) in versions.items())
        digest = hashlib.sha256(repr((rows, self.edition)).encode()).hexdigest()[:20]
        since, last = ((moment - _BEGINNING) // _TICK for moment in (self.since, until))
        return f"{since}-{self.seq}-{last}-{digest}"


@dataclass(frozen=True)
class Timeline:
    """Unless it `is_whole`, the items add to or replace those that the page has."""

    items: list[Message | AuditEntry]
    place: Place
    is_whole: bool


def latest(run: Run, limit: int, since: datetime = _BEGINNING) -> Timeline:
    effects = _effect_versions(run)
    said = list(_messages(run).filter(created_at__gte=since).order_by("-created_at")[: limit + 1])
    recorded = list(_entries(run, since).order_by("-seq")[: limit + 1])
    items = _in_order(said[::-1], recorded[::-1])
    if len(items) > limit:
        since = time_of(items[-limit])
    items = [item for item in items if time_of(item) >= since]
    place = Place(
        since=since,
        seq=recorded[0].seq if recorded else 0,
        messages=_versions_of(item for item in items if isinstance(item, Message)),
        effects=effects,
        edition=_edition(run),
    )
    return Timeline(items, place, is_whole=True)


def after(run: Run, place: Place | None, mark: str, limit: int) -> Timeline:
    """What a page lacks. Its place is not known at its first push, and follows from its mark."""
    found = _MARK.fullmatch(mark)
    if found is None:
        return latest(run, limit)
    since, until = (_BEGINNING + _TICK * int(found[n]) for n in (1, 3))
    effects, messages = _effect_versions(run), _message_versions(run, since)
    place = place or Place(
        since=since,
        seq=int(found[2]),
        messages={key: each for key, each in messages.items() if each[0] <= until},
        effects={key: each for key, each in effects.items() if each[0] <= until},
        edition=_edition(run),
    )
    changed = [key for key, version in messages.items() if place.messages.get(key) != version]
    can_go_on = (
        (place.mark, place.edition) == (mark, _edition(run))
        and place.messages.keys() <= messages.keys()
        and place.effects.items() <= effects.items()
        and len(changed) <= _MOST_AT_ONCE
    )
    if can_go_on:
        newer = _entries(run, since).filter(seq__gt=place.seq).order_by("seq")
        recorded = list(newer[: _MOST_AT_ONCE + 1])
        if len(recorded) <= _MOST_AT_ONCE:
            said = list(_messages(run).filter(pk__in=changed))
            reached = Place(
                since=since,
                seq=recorded[-1].seq if recorded else place.seq,
                messages=place.messages | _versions_of(said),
                effects=effects,
                edition=_edition(run),
            )
            return Timeline(_in_order(said, recorded), reached, is_whole=False)
    return latest(run, max(limit, _MOST_AT_ONCE), since)


def get_message(run: Run, message_id: UUID) -> Message:
    message = _messages(run).filter(pk=message_id).first()
    if message is None:
        raise NotFound("This run has no such message. Its thread may have been pruned.")
    return message


def get_entry(run: Run, seq: int) -> AuditEntry:
    entry = _entries(run, _BEGINNING).filter(seq=seq).first()
    if entry is None:
        raise NotFound("This run has no such step.")
    return entry


def time_of(item: Message | AuditEntry) -> datetime:
    return item.created_at if isinstance(item, Message) else item.at


def _edition(run: Run) -> tuple[datetime | None, datetime | None]:
    return run.rewound_from, run.thread.erased_at or run.thread.pruned_at


def _in_order(said: list[Message], recorded: list[AuditEntry]) -> list[Message | AuditEntry]:
    return sorted([*said, *recorded], key=time_of)


def _entries(run: Run, since: datetime) -> QuerySet[AuditEntry]:
    entries = AuditEntry.objects.filter(run_id=run.pk, at__gte=since)
    return editors.marked(entries.exclude(action__in=ABOUT_SIGHTINGS))


def _messages(run: Run) -> QuerySet[Message]:
    """A message may be revised, dropped, rewound or masked. Postgres's `xmin` names the last
    transaction that wrote its row, so no writer has to say that it did."""
    said = long_texts.with_previews(run.messages.defer("tool_calls"))
    return said.annotate(version=RawSQL("interlock_message.xmin::text", []))


def _versions_of(messages: Iterable[Message]) -> Versions:
    return {each.pk: (each.created_at, vars(each)["version"]) for each in messages}


def _message_versions(run: Run, since: datetime) -> Versions:
    rows = _messages(run).filter(created_at__gte=since).values_list("pk", "created_at", "version")  # type: ignore[misc]
    return {key: (at, version) for key, at, version in rows}


def _effect_versions(run: Run) -> Versions:
    """With masks, a step shows its effect's arguments, in which a value may be masked later."""
    if not run.masks:
        return {}
    rows = run.effects.values_list("pk", "created_at", MD5("args"))
    return {key: (at, version) for key, at, version in rows}
