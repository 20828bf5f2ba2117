"""Limits guesses at passwords and codes, and says how long a lockout lasts."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from allauth.core import ratelimit
from allauth.core.internal.ratelimit import get_cache_key, get_rates
from django.core.cache import cache
from django.http import HttpRequest

from interlock.models import Person
from interlock.protocol.errors import TooMany

_APP = "allauth.account"


def key_of(person: Person) -> str:
    """Guesses are counted by person and password. Neither a new session nor a new address buys
    more of them, and a new password lifts the lockout, whichever process sets it."""
    return f"{person.pk}:{person.get_session_auth_hash()}"


@contextmanager
def guessing(request: HttpRequest, person: Person, what: str) -> Iterator[None]:
    """Counts a try at the person's "password" or "code", unless the block succeeds."""
    key = f"{what}:{key_of(person)}"
    if not ratelimit.consume(request, action="guess", key=key):
        seconds = seconds_locked(request, action="guess", key=key)
        raise TooMany(f"Too many wrong tries. Try again in {in_words(seconds)}.", seconds)
    yield
    ratelimit.clear(request, action="guess", key=key)


def seconds_locked(request: HttpRequest, *, action: str, key: str) -> int:
    """Until every limit on `action` allows a try. allauth keeps each one's tries, newest first."""
    waits = [1.0]
    for rate in get_rates(app=_APP, action=action):
        tries = cache.get(get_cache_key(request, app=_APP, action=action, rate=rate, key=key), [])
        if len(tries) >= rate.amount:
            waits.append(tries[rate.amount - 1] + rate.duration - time.time())
    return math.ceil(max(waits))


def in_words(seconds: int) -> str:
    minutes = math.ceil(seconds / 60)
    return "a minute" if minutes == 1 else f"{minutes} minutes"
