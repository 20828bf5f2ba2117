"""Sends the deliveries. Each destination has a thread, so that one which hangs delays no other."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from interlock.conf import project, variables
from interlock.notifications import deliveries, outbox
from interlock.notifications.contents import Needless, compose
from interlock.notifications.senders.sending import Sender
from interlock.policy.rules import matches
from interlock.protocol.errors import SetupError
from interlock.runtime.worker.database import through_outages

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1
_TIDY_SECONDS = 60


class Notifier:
    def __init__(self, config_path: Path) -> None:
        """Refuses a destination that lacks a variable, before the worker has done anything."""
        found = project.read(config_path)
        self._agents = [graph.name for graph in found.graphs]
        self._destinations = found.policy.destinations
        self._senders = [Sender(destination) for destination in self._destinations]
        # An `up` tells its address only once its worker is ready.
        if self._senders and not (
            variables.public_url() or (variables.data_dir() / "up.lock").exists()
        ):
            raise SetupError(
                "Notifications link to the console. Set INTERLOCK_URL to where people reach it."
            )

    def start(self) -> None:
        for each in self._destinations:
            idle = [p for p in each.agents if not any(matches([p], name) for name in self._agents)]
            for pattern in idle:
                logger.warning('interlock.toml: notify["%s"]: no agent is %r.', each.name, pattern)
        through_outages(outbox.publish, self._agents, self._destinations)
        _repeat(partial(through_outages, deliveries.tidy, self._agents), _TIDY_SECONDS)
        for sender in self._senders:
            _repeat(partial(self._send_due, sender), _POLL_SECONDS)

    def _send_due(self, sender: Sender) -> None:
        destination = sender.destination
        while (url := variables.public_url()) and (
            delivery := through_outages(deliveries.claim, destination, self._agents)
        ):
            try:
                notice = through_outages(compose, delivery, destination, url)
            except Needless as reason:
                through_outages(deliveries.skip, delivery, str(reason))
                continue
            error = sender.send(notice)
            if error and error != delivery.error:
                logger.warning('A notification to "%s" failed. %s', destination.name, error)
            through_outages(deliveries.record_try, delivery, error)


def _repeat(step: Callable[[], object], seconds: float) -> None:
    def forever() -> None:
        while True:
            try:
                step()
            except Exception:
                logger.exception("Handling notifications failed, and is tried again")
            time.sleep(seconds)

    threading.Thread(target=forever, daemon=True).start()
