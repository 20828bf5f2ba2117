"""Runs in a given state, made through the same actions that a worker calls."""

import uuid

from interlock.audit import signing
from interlock.governance.rules import versions
from interlock.protocol import values
from interlock.protocol.agent_info import AgentInfo
from interlock.protocol.control import Catalogue
from interlock.protocol.endings import Paused
from interlock.protocol.interrupts import Question, Shape
from interlock.protocol.wire import Begin
from interlock.runs import attempts, lifecycle

SCHEMA = {
    "type": "object",
    "properties": {"amount": {"type": "integer"}, "memo": {"type": "string", "default": ""}},
    "required": ["amount"],
}
INPUT = {"messages": [{"role": "user", "content": "Pay the invoice"}]}


def call(key="call-1", **changes):
    fields = {
        "interrupt_id": f"interrupt-{key}",
        "shape": Shape.PER_CALL,
        "allowed": ("approve", "edit", "respond", "reject"),
        "call_key": key,
        "tool": "transfer",
        "args": {"amount": 900},
        "schema": SCHEMA,
    }
    fields |= changes
    return Question(
        **fields, facts=fields["args"], call_digest=values.digest([fields["tool"], fields["args"]])
    )


def question(value="Which city?"):
    return Question(interrupt_id="asked", shape=Shape.PLAIN, allowed=("respond",), value=value)


def begin(key="call-1", tool="transfer", amount=900, **more):
    args = {"amount": amount}
    fields = {"call_key": key, "tool": tool, "args": args, "digest": values.digest([tool, args])}
    return Begin(entry=uuid.uuid4().hex, namespace="", facts=args, **fields, **more)


def queued(person, thread_id=None):
    return lifecycle.start_run(person=person, agent="billing", input=INPUT, thread_id=thread_id)


def catalogue(revision="r1"):
    billing = AgentInfo(
        name="billing", revision=revision, takes_messages=True, compensable=["transfer"]
    )
    return Catalogue(
        [billing, AgentInfo(name="broken", error="ImportError: no such module")], {}, []
    )


def set_policy(text, agent="billing"):
    versions.apply(text, [agent], "w:1")


def set_rule(rule):
    """Puts one rule about `transfer` in force, or none."""
    set_policy(rule and f'[[rules]]\nname = "the rule"\ntool = "transfer"\n{rule}')


def claim(run, revision="r1"):
    return attempts.claim(run.pk, worker="w:1", catalogue=catalogue(revision))


def running(person, thread_id=None):
    """The attempt; its run is `attempt.run`."""
    return claim(queued(person, thread_id))[0]


def end(attempt, ending):
    assert attempts.end(attempt, ending, stop_confirmed=True, executor_alive=False)
    attempt.run.refresh_from_db()
    return attempt.run


def waiting(person, *questions):
    """The reviews; their run is `review.run`."""
    run = end(running(person), Paused(list(questions or [call()])))
    return list(run.reviews.order_by("created_at"))


def status(row):
    row.refresh_from_db()
    return row.status


def forget_seal():
    """For a database that is about to start its chain anew."""
    (signing.folder() / "seal.json").unlink(missing_ok=True)
