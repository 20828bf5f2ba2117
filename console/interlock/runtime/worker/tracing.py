"""Sends traces, where they are asked for."""

import logging
import threading
from importlib import import_module

from interlock.conf import traces
from interlock.protocol.errors import SetupError
from interlock.runtime.worker.feeder import Feeder
from interlock.runtime.worker.notifier import repeat

logger = logging.getLogger(__name__)

_POLL_SECONDS = 2


def start() -> None:
    """Before the worker takes runs, since the first traces start at the head of the trail."""
    are_required = traces.are_required()
    try:
        if not traces.are_asked_for():
            return
        feeder = _feeder()
    except SetupError as error:
        if are_required:
            raise
        # The variables may be there for the agents' own tracing, which must not stop the worker.
        logger.error("Interlock sends no traces. %s", error)
        return
    feeder.announce()
    repeat(feeder.catch_up, _POLL_SECONDS, threading.Event())


def _feeder() -> Feeder[object]:
    try:
        collector = import_module("interlock.notifications.feeds.collector").Collector()
    except Exception as error:
        # Such as a version that the project has chosen, or a plugin that a variable names.
        raise SetupError(f"OpenTelemetry could not be set up: {error}") from None
    return Feeder(collector, threading.Event())
