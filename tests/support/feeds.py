"""A feed to a receiver on loopback, driven step by step as a worker's thread would drive it."""

import threading
from contextlib import contextmanager

from django.db import connection, transaction
from django.utils import timezone

from interlock.audit import search, trail
from interlock.models import Feed
from interlock.notifications.feeds.archive import Archive
from interlock.policy import reading
from interlock.protocol.states import Owner
from interlock.runtime.worker.feeder import Feeder
from tests.support import receivers, rows
from tests.support.consoles import project

TOKEN = "t0ken-in-the-url"
POLICY = """
[[notify]]
name = "archive"
webhook = "INTERLOCK_NOTIFY_URL"
secret = "INTERLOCK_NOTIFY_SECRET"
event = "audit"
"""


class Wired:
    def __init__(self, web):
        self.web, self.catch_up = web, feeder().catch_up

    def mend(self):
        """The receiver works again, and `posts` has only what it gets from now on."""
        self.web.answers.clear()
        self.web.posts.clear()
        make_due()
        self.catch_up()


@contextmanager
def to_receiver(monkeypatch):
    with receivers.Receiver() as web:
        monkeypatch.setenv("INTERLOCK_NOTIFY_URL", f"http://{web.host}/feed/{TOKEN}")
        monkeypatch.setenv("INTERLOCK_NOTIFY_SECRET", receivers.SECRET)
        rows.set_policy(POLICY)
        yield Wired(web)


def destination(name="archive"):
    return reading.parse(POLICY.replace("archive", name), "interlock.toml").destinations[0]


def feeder(name="archive"):
    return Feeder(Archive(destination(name)), threading.Event())


def make_due():
    Feed.objects.update(due_at=timezone.now())


def numbers(posts):
    return [entry["seq"] for post in posts for entry in post.json["data"]["entries"]]


@transaction.atomic
def add_entries(count, **detail):
    for _ in range(count):
        trail.record("test.noted", owner=Owner.POLICY, detail=detail)


@transaction.atomic
def cut_tail(count):
    """As the table's owner can."""
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE interlock_auditentry DISABLE TRIGGER append_only")
        cursor.execute("DELETE FROM interlock_auditentry WHERE seq > %s", [search.head() - count])
        cursor.execute("ALTER TABLE interlock_auditentry ENABLE ALWAYS TRIGGER append_only")


def console_for(consoles, web):
    """Its feed goes to `/archive`, some events to `/ledger`, and its traces to `/otlp`."""
    return consoles.own(
        "feeds",
        project("feed_project"),
        INTERLOCK_NOTIFY_ARCHIVE=f"http://{web.host}/archive/{TOKEN}",
        INTERLOCK_NOTIFY_LEDGER=f"http://{web.host}/ledger",
        INTERLOCK_NOTIFY_SECRET=receivers.SECRET,
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://{web.host}/otlp",
        OTEL_EXPORTER_OTLP_HEADERS=f"x-key={TOKEN}",
    )
