"""The events of `astream_events`, from a graph that is run with `astream`.

`astream_events` itself lets the graph run ahead of its reader, so a step could start before the one
before it was committed. Its callback handler does all the rest.
"""

from collections.abc import Callable
from typing import Any

from langchain_core.tracers.event_stream import _AstreamEventsCallbackHandler


class Listener(_AstreamEventsCallbackHandler):
    def __init__(self, hear: Callable[[Any], None]) -> None:
        super().__init__()
        self._hear = hear

    def _send(self, event: Any, event_type: str) -> None:
        self._hear(event)
