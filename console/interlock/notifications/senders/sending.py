"""Joins a destination with its secrets from the environment, and bounds the time of a try."""

import os
import queue
import threading
from collections.abc import Callable
from importlib import import_module
from typing import cast

from interlock.notifications.senders import failures
from interlock.notifications.senders.mail import Mail
from interlock.notifications.senders.webhook import Webhook
from interlock.policy import destinations
from interlock.protocol.errors import SetupError
from interlock.protocol.notices import Channel, Destination, Notice

# A server that drips its answer never trips a step's timeout. This ends well inside a claim.
_TRY_SECONDS = 30
# A thread cannot be killed, so those that were given up on must not pile up.
_MOST_THREADS = 4


class Sender:
    def __init__(self, destination: Destination, seconds: float = _TRY_SECONDS) -> None:
        self.destination, self._seconds = destination, seconds
        self._threads = threading.Semaphore(_MOST_THREADS)
        try:
            self._send = _channel(destination)
        except SetupError as error:
            raise SetupError(f'Cannot notify "{destination.name}". {error}') from None

    def send(self, notice: Notice) -> str:
        """Returns what went wrong, or nothing."""
        if not self._threads.acquire(blocking=False):
            return "Earlier tries are still waiting for it to answer."
        outcome: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=lambda: outcome.put(self._try(notice)), daemon=True).start()
        try:
            return outcome.get(timeout=self._seconds)
        except queue.Empty:
            return failures.explain(TimeoutError())

    def _try(self, notice: Notice) -> str:
        try:
            self._send(notice)
        except Exception as error:
            return failures.explain(error)
        finally:
            self._threads.release()
        return ""


def _channel(destination: Destination) -> Callable[[Notice], None]:
    url = destination.url
    if destination.channel == Channel.EMAIL:
        return Mail().send
    if destination.channel == Channel.APPRISE:
        # Apprise is slow to import, which no process should pay for without a chat to notify.
        chat = import_module("interlock.notifications.senders.chat").Chat(url, _value_of(url))
        return cast(Callable[[Notice], None], chat.send)
    if destinations.VARIABLE.fullmatch(url):
        url = _value_of(url)
        if not destinations.is_web_address(url):
            raise SetupError(f"{destination.url} is not an http:// or https:// address.")
    return Webhook(url, destination.secret, _value_of(destination.secret)).send


def _value_of(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise SetupError(
            f"Set {variable} in the worker's environment. The project's .env is for agents, and "
            "does not count."
        )
    return value
