"""Each route parses, calls one function of a subject, and answers."""

from interlock.api import audit, operating, runs
from interlock.api.base import api

__all__ = ["api"]

for _module in (runs, operating, audit):
    api.add_router("", _module.router)
