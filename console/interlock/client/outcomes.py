"""The body of a report, for whatever a tool has returned or raised."""

import json
import traceback
from typing import Any

from interlock.protocol import error_classes, values
from interlock.protocol.error_classes import Evidence

_NOT_KEPT = "RESULT_NOT_KEPT: this call has run, but its result was too large or was not JSON."
# Leaves room for the rest of the request.
_LARGEST_RESULT = values.MAX_BODY - 1000
_LONGEST_ERROR = 20_000

WITHOUT_RESULT = {"status": "succeeded", "result": _NOT_KEPT}


def of_result(result: object) -> dict[str, Any]:
    try:
        outcome = {"status": "succeeded", "result": values.plain(result)}
        values.check(outcome)
        return outcome if len(json.dumps(outcome)) <= _LARGEST_RESULT else WITHOUT_RESULT
    except Exception:
        # The result's own code has run, and may raise anything. The call has still happened.
        return WITHOUT_RESULT


def of_error(error: BaseException) -> dict[str, Any]:
    """Only proof makes it `failed`, since a failed call may be tried again unasked."""
    has_failed = isinstance(error, Exception) and error_classes.evidence(error) == Evidence.FAILED
    said = "".join(traceback.format_exception_only(error)).strip()
    return of_words("failed" if has_failed else "unknown", said)


def of_words(status: str, error: str) -> dict[str, Any]:
    if len(error) > _LONGEST_ERROR:
        # Masking finds only whole values, so the cut does not leave the start of a word behind.
        error = error[:_LONGEST_ERROR].rpartition(" ")[0] + "…"
    return {"status": status, "error": values.storable(error)}


def was_kept(result: object) -> bool:
    return result != _NOT_KEPT
