"""Log records as lines of JSON, each with the run and the attempt that it is about."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from interlock.conf import variables
from interlock.protocol.errors import SetupError

_of_thread: ContextVar[dict[str, str]] = ContextVar("logged_ids")
_of_process: dict[str, str] = {}


def are_json() -> bool:
    given = variables.text("LOG_FORMAT")
    if given not in ("", "plain", "json"):
        raise SetupError(f"INTERLOCK_LOG_FORMAT is {given!r}. Set plain or json.")
    return given == "json"


@contextmanager
def about(run_id: str, attempt_id: str) -> Iterator[None]:
    token = _of_thread.set({"run_id": run_id, "attempt_id": attempt_id})
    try:
        yield
    finally:
        _of_thread.reset(token)


def whole_process_is_about(run_id: str, attempt_id: str) -> None:
    """For an executor: a thread that agent code starts would not inherit a context."""
    _of_process.update(run_id=run_id, attempt_id=attempt_id)


class JsonFormatter(logging.Formatter):
    def __init__(self, hide: Callable[[str], str] = str) -> None:
        """`hide` sees each text before it is escaped, after which a secret might not match."""
        super().__init__()
        self._hide = hide

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": self._hide(record.getMessage()),
            **_of_thread.get(_of_process),
            **getattr(record, "interlock_fields", {}),
        }
        if record.exc_info:
            line["exception"] = self._hide(self.formatException(record.exc_info))
        return json.dumps(line, default=str)


def reformat_agents(hide: Callable[[str], str]) -> None:
    """After the agents' import, so that the levels and the files that they chose still hold."""
    if not are_json():
        return
    logging.basicConfig()
    logging.captureWarnings(True)
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if getattr(handler, "stream", None) in (sys.stdout, sys.stderr):
                handler.setFormatter(JsonFormatter(hide))
