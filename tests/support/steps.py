"""Steps for a run's timeline, made as a worker makes them."""

from interlock.governance.calls import guard, journal
from interlock.models import Run
from interlock.protocol.states import EffectStatus
from interlock.protocol.wire import Finish, Note, Said
from interlock.runs import transcript
from tests.support import rows


def say(attempt, key, text, role="tool", **more):
    fields = {"namespace": "", "name": "", "is_error": False, "model": "", "tool_calls": []}
    transcript.note(attempt, Note([[Said(key=key, role=role, text=text, **fields | more)]]))


def call(attempt, number, tool="transfer"):
    say(attempt, f"asks-{number}", "", role="ai")
    effect_id = guard.begin(attempt, rows.begin(f"call-{number}", tool, number)).effect_id
    done = Finish(effect_id=effect_id, status=EffectStatus.SUCCEEDED, result=("null", b""))
    journal.finish(attempt, done)
    say(attempt, f"result-{number}", f"Result {number}. " + "x" * 400)


def masked_attempt(people):
    attempt = rows.running(people.otto)
    Run.objects.filter(pk=attempt.run_id).update(masks={"transfer": ["amount"]})
    return attempt
