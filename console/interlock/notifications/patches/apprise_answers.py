"""Shows us the HTTP answers that Apprise gets, of which it passes on no header and no body.

Its plugins call `requests` directly, and take no session or hook. So importing this module wraps
the method through which `requests` sends. Outside `watching()`, the wrapper does nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any

from requests import RequestException, Response
from requests.adapters import HTTPAdapter

_answers: ContextVar[list[Response] | None] = ContextVar("answers", default=None)
_send = HTTPAdapter.send


@contextmanager
def watching() -> Iterator[list[Response]]:
    answers: list[Response] = []
    token = _answers.set(answers)
    try:
        yield answers
    finally:
        _answers.reset(token)


def is_rate_limited(answers: list[Response]) -> bool:
    return bool(answers) and answers[-1].status_code == HTTPStatus.TOO_MANY_REQUESTS


def _watched(adapter: HTTPAdapter, *args: Any, **kwargs: Any) -> Response:
    answers = _answers.get()
    if answers is None:
        return _send(adapter, *args, **kwargs)
    if not is_rate_limited(answers):
        answers.append(_send(adapter, *args, **kwargs))
    # A 429 ends the try. Some plugins would sleep and post again, perhaps after we have given
    # up on them and another worker has sent the notice.
    if is_rate_limited(answers):
        answers[-1].close()
        raise RequestException("Too many requests")
    return answers[-1]


HTTPAdapter.send = _watched  # type: ignore[method-assign, assignment]
