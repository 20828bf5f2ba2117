"""What an HTTP answer means for the next try."""

import math
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus

from interlock.protocol.notices import Failure

# Standard Webhooks asks for fewer requests after these, also when they name no time.
_HOLD_SECONDS: dict[int, float] = {
    HTTPStatus.TOO_MANY_REQUESTS: 30,
    HTTPStatus.BAD_GATEWAY: 5,
    HTTPStatus.GATEWAY_TIMEOUT: 5,
}
# A mistaken header must not silence a destination for good.
_LONGEST_HOLD_SECONDS = 24 * 3600
# Below 500, these alone say that the same request may succeed later.
_PASSING = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.CONFLICT,
    HTTPStatus.LOCKED,
    HTTPStatus.TOO_EARLY,
    HTTPStatus.TOO_MANY_REQUESTS,
)


def read(reason: str, status: int, retry_after: str, *, tries_if_refused: int) -> Failure:
    if status == HTTPStatus.GONE:
        return Failure(reason, is_gone=True)
    asked = _seconds(retry_after)
    is_refused = 300 <= status < 500 and status not in _PASSING and asked is None
    return Failure(
        reason,
        most_tries=tries_if_refused if is_refused else None,
        hold_seconds=_HOLD_SECONDS.get(status, 0) if asked is None else asked,
        is_too_large=status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    )


def _seconds(retry_after: str) -> float | None:
    """The header holds seconds, or a date."""
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            date = parsedate_to_datetime(retry_after)
        except (ValueError, OverflowError):
            return None
        seconds = (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return None if math.isnan(seconds) else min(max(seconds, 0), _LONGEST_HOLD_SECONDS)
