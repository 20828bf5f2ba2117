"""Joins a destination with its secrets from the environment, and bounds the time of a try."""

import os
import queue
import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Protocol, cast

from interlock.notifications.senders import failures
from interlock.notifications.senders.mail import Mail
from interlock.notifications.senders.webhook import Webhook
from interlock.policy import destinations
from interlock.protocol.errors import SetupError
from interlock.protocol.notices import Channel, Destination, Failure, Notice, Target

# A server that drips its answer never trips a step's timeout. This ends well inside a claim.
_TRY_SECONDS = 30
# A thread cannot be killed, so those that were given up on must not pile up.
_MOST_THREADS = 4


class _Channel(Protocol):
    target: Target

    def send(self, notice: Notice) -> None: ...


class Sender:
    def __init__(self, destination: Destination, seconds: float = _TRY_SECONDS) -> None:
        self.destination, self._seconds = destination, seconds
        self._tries = Tries()
        try:
            self._channel = _channel(destination)
        except SetupError as error:
            raise SetupError(f'Cannot notify "{destination.name}". {error}') from None
        self.target = self._channel.target

    def send(self, notice: Notice) -> Failure | None:
        return self._tries.make(partial(self._channel.send, notice), self._seconds)

    def post(self, name: str, body: str, more_seconds: float) -> Failure | None:
        """For a webhook only."""
        post = partial(cast(Webhook, self._channel).post, name, body)
        return self._tries.make(post, self._seconds + more_seconds)


class Tries:
    """Those to one address."""

    def __init__(self) -> None:
        self._threads = threading.Semaphore(_MOST_THREADS)

    def make(self, send: Callable[[], None], seconds: float = _TRY_SECONDS) -> Failure | None:
        if not self._threads.acquire(blocking=False):
            return Failure("Earlier tries are still waiting for it to answer.")
        outcome: queue.SimpleQueue[Failure | None] = queue.SimpleQueue()
        threading.Thread(target=lambda: outcome.put(self._try(send)), daemon=True).start()
        try:
            return outcome.get(timeout=seconds)
        except queue.Empty:
            return failures.explain(TimeoutError())

    def _try(self, send: Callable[[], None]) -> Failure | None:
        try:
            send()
        except Exception as error:
            return failures.explain(error)
        finally:
            self._threads.release()
        return None


def _channel(destination: Destination) -> _Channel:
    url = destination.url
    if destination.channel == Channel.EMAIL:
        return Mail()
    if destination.channel == Channel.APPRISE:
        # Apprise is slow to import, which no process should pay for without a chat to notify.
        chat = import_module("interlock.notifications.senders.chat").Chat(url, _value_of(url))
        return cast(_Channel, chat)
    if destinations.VARIABLE.fullmatch(url):
        url = _value_of(url)
        if not destinations.is_web_address(url):
            raise SetupError(f"{destination.url} is not an http:// or https:// address.")
    return Webhook(url, destination.secret, _value_of(destination.secret))


def _value_of(variable: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise SetupError(
            f"Set {variable} in the worker's environment. The project's .env is for agents, and "
            "does not count."
        )
    return value
