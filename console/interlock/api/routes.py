"""Each route parses, calls one function of a subject, and answers."""

from interlock.api import (
    audit,
    blocks,
    calls,
    discussions,
    erasure,
    grants,
    operating,
    policy,
    reviews,
    runs,
    schedules,
    usage,
)
from interlock.api.base import api

__all__ = ["api"]

for _module in (
    runs,
    blocks,
    reviews,
    calls,
    discussions,
    grants,
    schedules,
    operating,
    policy,
    usage,
    audit,
    erasure,
):
    api.add_router("", _module.router)
