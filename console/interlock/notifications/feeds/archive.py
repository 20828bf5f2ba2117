"""The feed of a webhook with `event = "audit"`: entries as in an export, and seals."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

from django.utils.crypto import salted_hmac

from interlock.audit import exporting
from interlock.audit.search import Filters
from interlock.models import Feed
from interlock.notifications.feeds.cursors import Stretch
from interlock.notifications.senders.sending import Sender
from interlock.protocol import values
from interlock.protocol.notices import AUDIT, Destination, Failure


@dataclass(frozen=True)
class Body:
    id: str
    text: str


class Archive:
    is_traces = False

    def __init__(self, destination: Destination) -> None:
        self._sender = Sender(destination)
        self.name = destination.name
        # Keyed, so that a copy of the database is no help in guessing a token in the URL.
        address = values.canonical([destination.name, self._sender.target.digest])
        self.key = salted_hmac("feed", address, algorithm="sha256").hexdigest()

    def compose(self, feed: Feed, stretch: Stretch) -> Body | None:
        rows = Filters().apply().filter(seq__gt=feed.seq, seq__lte=stretch.seq).order_by("seq")
        entries = [exporting.record_of(entry) for entry in rows]
        seal = stretch.seal and stretch.seal.record
        if not (entries or seal):
            return None
        # From the hashes, since a receiver may drop an id that it has seen: after a restore,
        # other entries have the same numbers.
        id_ = values.digest([self.key, [entry["hash"] for entry in entries], seal])[:32]
        data = {"entries": entries, "seal": seal}
        now = datetime.now(UTC).isoformat()
        return Body(id_, json.dumps({"type": AUDIT, "timestamp": now, "data": data}))

    def send(self, body: Body, more_seconds: float) -> Failure | None:
        return self._sender.post(body.id, body.text, more_seconds)
