"""Each route parses, calls one function of a subject, and answers."""

from interlock.api import audit, operating, runs, schedules
from interlock.api.base import api

__all__ = ["api"]

for _module in (runs, schedules, operating, audit):
    api.add_router("", _module.router)
