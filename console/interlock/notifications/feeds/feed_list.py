"""The feeds that are in use, and how far each is behind."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from interlock.accounts import access
from interlock.audit import search
from interlock.models import AuditEntry, Feed, Person, Seal, Subscription
from interlock.protocol.notices import AUDIT
from interlock.runs import agents

# Workers renew `wanted_at` this often, but not in the middle of a try.
WANT_SECONDS = 20
_UNWANTED = timedelta(minutes=2)
# A feed that works is a second or two behind.
_LATE_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Lag:
    feed: Feed
    # How many entries the receiver lacks, and the time and age of the oldest of them.
    entries: int
    since: datetime | None
    seconds: float

    @property
    def is_late(self) -> bool:
        return self.seconds > _LATE_SECONDS


def lags(person: Person) -> list[Lag]:
    access.require(access.may_see_workers(person), "feeds need the operator or auditor role")
    feeds = _in_use(_current())
    if not feeds:
        return []
    head = search.head()
    return [_lag(feed, head) for feed in feeds]


def failing_count() -> int:
    named = Q(name__in=_subscriptions().values("destination")) | Q(is_traces=True)
    return _current().filter(named, wanted_at__gt=Now() - _UNWANTED).exclude(error="").count()


def forget_sent_seals() -> None:
    """All feeds have had these. The latest of them stays, for a feed that is added later."""
    # During a deploy, a worker may still send to a feed's earlier URL.
    feeds = _in_use(Feed.objects.all())
    if passed := [feed.seal_id for feed in feeds if not feed.is_traces]:
        Seal.objects.filter(id__lt=min(passed)).delete()


def _subscriptions() -> QuerySet[Subscription]:
    return Subscription.objects.filter(events__contains=[AUDIT])


def _current() -> QuerySet[Feed]:
    """Of the cursors that a name has had, the one for the URL that a worker has wanted last."""
    same_name = Feed.objects.filter(name=OuterRef("name"), is_traces=OuterRef("is_traces"))
    return Feed.objects.exclude(Exists(same_name.filter(wanted_at__gt=OuterRef("wanted_at"))))


def _in_use(among: QuerySet[Feed]) -> list[Feed]:
    """A webhook is listed even if no worker sends to it, since that is when it falls behind."""
    subscribed = _subscriptions().values_list("destination", "agent")
    # An agent that has left the project keeps its subscriptions.
    offered = {agent.name for agent in agents.with_services()} if subscribed else set()
    names = sorted({name for name, agent in subscribed if agent in offered or not offered})
    traces = Q(is_traces=True, wanted_at__gt=Now() - _UNWANTED)
    rows = among.filter(Q(is_traces=False, name__in=names) | traces).order_by("key")
    found = []
    for name in names:
        # There is one for each URL that the name has had.
        cursors = [feed for feed in rows if feed.name == name and not feed.is_traces]
        latest = max((feed.wanted_at for feed in cursors), default=None)
        found += [feed for feed in cursors if latest and latest - feed.wanted_at < _UNWANTED]
        if not cursors:
            found.append(Feed(name=name))
    return found + [feed for feed in rows if feed.is_traces]


def _lag(feed: Feed, head: int) -> Lag:
    # A cursor beyond the head is about to start again.
    seq = feed.seq if feed.seq <= head else 0
    waiting = AuditEntry.objects.filter(seq__gt=seq, seq__lte=head).annotate(now=Now())
    if oldest := waiting.order_by("seq").values_list("at", "now").first():
        at, now = oldest
        return Lag(feed=feed, entries=head - seq, since=at, seconds=(now - at).total_seconds())
    return Lag(feed=feed, entries=0, since=None, seconds=0)
