"""Verifies a long audit chain for the web process, in a process of its own.

A million entries take a minute of processor time. In a thread they would take the interpreter's
lock from every request, cancels included.
"""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.db import Error, connection
from django.db.models import BooleanField, ExpressionWrapper, Q
from django.db.models.functions import Now

from interlock.audit import search, verifying
from interlock.models import Verification
from interlock.models.audit import VerificationProgress
from interlock.protocol.errors import Conflict

# A chain of this length is checked in the request, in less time than a process takes to start.
AT_ONCE = 5000
# A check reports several times a second, unless the machine is very busy.
_SILENCE = timedelta(seconds=30)
_POLL_SECONDS = 0.25
_NICENESS = 10


def begin() -> Verification | None:
    """The result, or None if a check is now under way. One that already is counts."""
    if search.head() <= AT_ONCE:
        return verifying.verify()
    _under_way()
    return None


def result() -> Verification:
    """Waits for a check that begins after this call. An earlier one may have missed a change."""
    if search.head() <= AT_ONCE:
        return verifying.verify()
    if earlier := progress():
        _wait_for(earlier)
    check = _under_way()
    _wait_for(check)
    if found := Verification.objects.filter(whole=True, at__gte=check.created_at).first():
        return found
    raise Conflict("The check broke off. The server's log has the reason. Try again.")


def progress() -> VerificationProgress | None:
    """With `is_alive`, which is false for a check that has broken off."""
    is_alive = ExpressionWrapper(Q(expires_at__gt=Now()), BooleanField())
    return VerificationProgress.objects.annotate(is_alive=is_alive).first()


def carry_out(check_id: UUID) -> None:
    """What the check's own process does."""
    os.nice(_NICENESS)
    own = VerificationProgress.objects.filter(pk=check_id)
    verifying.verify(report=lambda seq: own.update(entries=seq, expires_at=Now() + _SILENCE))
    own.delete()


def _under_way() -> VerificationProgress:
    VerificationProgress.objects.filter(expires_at__lte=Now()).delete()
    fields = {"total": search.head(), "expires_at": Now() + _SILENCE}
    check, is_new = VerificationProgress.objects.get_or_create(is_only=True, defaults=fields)
    if is_new:
        threading.Thread(target=_run, args=[check.pk], daemon=True).start()
    return check


def _run(check_id: UUID) -> None:
    command = [sys.executable, "-Pm", "interlock", "audit", "verify", "--for-check", str(check_id)]
    try:
        subprocess.run(command, stdin=subprocess.DEVNULL)
    finally:
        # The row is still there only if the check has broken off.
        with suppress(Error):
            VerificationProgress.objects.filter(pk=check_id).update(expires_at=Now())
        connection.close()


def _wait_for(check: VerificationProgress) -> None:
    while VerificationProgress.objects.filter(pk=check.pk, expires_at__gt=Now()).exists():
        # Those who wait must not use up the pool.
        connection.close()
        time.sleep(_POLL_SECONDS)
