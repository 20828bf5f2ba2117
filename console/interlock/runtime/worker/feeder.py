"""Keeps one receiver up with the audit trail. No run ever waits for this."""

import logging
import threading
import time
from typing import Generic, Protocol, TypeVar

from interlock.models import Feed
from interlock.notifications.feeds import cursors, feed_list
from interlock.notifications.feeds.cursors import Stretch
from interlock.protocol.notices import Failure
from interlock.runtime.worker.database import through_outages

logger = logging.getLogger(__name__)

Parcel = TypeVar("Parcel")

# A huge entry gets the time that it needs at this rate, on top of an ordinary try's.
_BYTES_A_SECOND = 100_000
_HUGE_BYTES = 1_000_000
# Leaves most of the worker's time to runs while a backlog is worked off.
_BETWEEN_REQUESTS_SECONDS = 0.05


class Outlet(Protocol[Parcel]):
    key: str
    name: str
    is_traces: bool

    def compose(self, feed: Feed, stretch: Stretch) -> Parcel | None:
        """None if the stretch has nothing to send."""

    def send(self, parcel: Parcel, more_seconds: float, /) -> Failure | None: ...


class Feeder(Generic[Parcel]):
    def __init__(self, outlet: Outlet[Parcel], stopped: threading.Event) -> None:
        self._outlet, self._stopped = outlet, stopped
        self._wanted_until = 0.0

    def announce(self) -> None:
        if time.monotonic() >= self._wanted_until:
            outlet = self._outlet
            through_outages(cursors.want, outlet.key, outlet.name, is_traces=outlet.is_traces)
            self._wanted_until = time.monotonic() + feed_list.WANT_SECONDS

    def catch_up(self) -> None:
        """Sends what was there when it was called, or stops at the first failure."""
        while not self._stopped.is_set():
            self.announce()
            feed = through_outages(cursors.claim, self._outlet.key)
            if feed is None or not self._send_next(feed):
                return
            self._stopped.wait(_BETWEEN_REQUESTS_SECONDS)

    def _send_next(self, feed: Feed) -> bool:
        """Whether to go on at once."""
        stretch = Stretch(seq=feed.seq, hash=feed.hash)
        try:
            stretch = through_outages(cursors.next_stretch, feed)
            failure = self._send(feed, stretch)
        except Exception:
            logger.exception('Writing to "%s" after entry %s failed', feed.name, feed.seq)
            failure = Failure("Interlock could not write the body. The worker's log has the cause.")
        if failure:
            through_outages(cursors.put_off, feed, stretch, failure)
            return failure.is_too_large
        through_outages(cursors.advance, feed, stretch)
        return stretch.is_cut or stretch.seal is not None

    def _send(self, feed: Feed, stretch: Stretch) -> Failure | None:
        more_seconds = stretch.size / _BYTES_A_SECOND if stretch.size > _HUGE_BYTES else 0
        if more_seconds:
            through_outages(cursors.prolong, feed, more_seconds)
        parcel = through_outages(self._outlet.compose, feed, stretch)
        return None if parcel is None else self._outlet.send(parcel, more_seconds)
