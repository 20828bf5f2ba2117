"""Models' replies, counted as an executor has them counted."""

from interlock.protocol.prices import Used
from interlock.protocol.wire import Note
from interlock.runs import transcript
from interlock.runtime.langgraph.guard.state import Meter
from interlock.runtime.worker import requests
from tests.support import rows

PRICES = """
[prices]
currency = "USD"
"large*" = { input = 3, cached_input = 0.3, cache_write = 3.75, output = 15 }
small = { input = 0.1, output = 0.2 }
"""


def used(model="large", read=1000, written=100, **more):
    return Used(model=model, input_tokens=read, output_tokens=written, **more)


class Executor:
    """It sends each request twice, as after an outage in which the first answer was lost."""

    def __init__(self, attempt):
        self.attempt, self.run, self.asked = attempt, attempt.run, []
        self.meter = Meter(self, self._note)

    def _note(self, total, reply):
        for _ in range(2):
            transcript.note(self.attempt, Note([], replies=[(total, reply)]))

    def ask(self, request):
        self.asked.append(type(request).__name__)
        first, second = (requests.serve(self.attempt, request) for _ in range(2))
        assert first == second
        return second

    def calls(self, *replies):
        for reply in replies:
            self.meter.start_model_call(reply.asked_for)
            self.meter.count(reply)
        self.run.refresh_from_db()
        return self.run


def spend(person, *replies):
    """A running run that has had these replies."""
    return Executor(rows.running(person)).calls(*replies)
