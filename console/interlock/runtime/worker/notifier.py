"""Sends the deliveries. Each destination has a thread, so that one which hangs delays no other."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from interlock.conf import variables
from interlock.models import Delivery
from interlock.notifications import deliveries
from interlock.notifications.contents import Needless, compose
from interlock.notifications.feeds import feed_list
from interlock.notifications.feeds.archive import Archive
from interlock.notifications.senders.sending import Sender
from interlock.policy.model import Policy
from interlock.protocol.errors import SetupError
from interlock.protocol.notices import AUDIT, Destination, Failure
from interlock.runtime.worker.database import through_outages
from interlock.runtime.worker.feeder import Feeder

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1
_TIDY_SECONDS = 60


def check_destinations(destinations: Sequence[Destination]) -> None:
    """Refuses one that lacks a variable."""
    for destination in destinations:
        Sender(destination)
    has_links = any(each.events != [AUDIT] for each in destinations)
    # An `up` tells its address only once its worker is ready.
    if has_links and not (variables.public_url() or (variables.data_dir() / "up.lock").exists()):
        raise SetupError(
            "Notifications link to the console. Set INTERLOCK_URL to where people reach it."
        )


class Notifier:
    def __init__(self) -> None:
        self._couriers: list[_Courier] = []

    def start(self, agents: Callable[[], list[str]]) -> None:
        """`agents` names the worker's own, to which a service may be added at any time."""
        repeat(lambda: through_outages(deliveries.tidy, agents()), _TIDY_SECONDS, threading.Event())
        forget = partial(through_outages, feed_list.forget_sent_seals)
        repeat(forget, _TIDY_SECONDS, threading.Event())

    def follow(self, policies: dict[str, Policy]) -> list[str]:
        """Sends to the destinations in these agents' policies. Returns why it cannot to some."""
        listed = [each for policy in policies.values() for each in policy.destinations]
        earlier, self._couriers = self._couriers, []
        for destination in listed:
            agents = [name for name in policies if destination in policies[name].destinations]
            courier = _Courier(destination, agents)
            if courier in earlier:
                self._couriers.append(earlier.pop(earlier.index(courier)))
            elif courier not in self._couriers:
                self._couriers.append(courier)
                courier.start()
        for courier in earlier:
            courier.stopped.set()
        return [courier.problem for courier in self._couriers if courier.problem]


@dataclass
class _Courier:
    """The thread of one destination, and a second one if it is a feed."""

    destination: Destination
    agents: list[str]
    problem: str = field(default="", compare=False)
    stopped: threading.Event = field(default_factory=threading.Event, compare=False)

    def start(self) -> None:
        try:
            sender = Sender(self.destination)
        except SetupError as error:
            # The policy came from another worker, which has the variable and does the sending.
            self.problem = str(error)
        else:
            repeat(partial(self._send_due, sender), _POLL_SECONDS, self.stopped)
            if self.destination.is_feed:
                feeder = Feeder(Archive(self.destination), self.stopped)
                repeat(feeder.catch_up, _POLL_SECONDS, self.stopped)

    def _send_due(self, sender: Sender) -> None:
        while (url := variables.public_url()) and not self.stopped.is_set():
            due = through_outages(deliveries.claim, self.destination, self.agents, sender.target)
            if due is None:
                return
            _send(sender, due, url)


def _send(sender: Sender, delivery: Delivery, console_url: str) -> None:
    failure: Failure | None
    try:
        notice = through_outages(compose, delivery, sender.destination, console_url)
    except Needless as reason:
        through_outages(deliveries.skip, delivery, str(reason))
        return
    except Exception:
        logger.exception("Writing notification %s failed", delivery.pk)
        failure = Failure("Interlock could not write the message. The worker's log has the cause.")
    else:
        failure = sender.send(notice)
    if failure and failure.reason != delivery.error:
        name = sender.destination.name
        logger.warning('A notification to "%s" failed. %s', name, failure.reason)
    through_outages(deliveries.record_try, delivery, sender.target, failure)
    # The database enforces the gap. Asking sooner would be refused, and cost a whole poll.
    time.sleep(sender.target.gap_seconds)


def repeat(step: Callable[[], object], seconds: float, stopped: threading.Event) -> None:
    def until_stopped() -> None:
        while not stopped.is_set():
            try:
                step()
            except Exception:
                logger.exception("Handling notifications failed, and is tried again")
            stopped.wait(seconds)

    threading.Thread(target=until_stopped, daemon=True).start()
