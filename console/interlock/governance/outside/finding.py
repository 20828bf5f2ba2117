"""Finds a service's call, with its latest card and its effect."""

from uuid import UUID

from django.db.models import QuerySet

from interlock.database import prepared
from interlock.models import OutsideCall, Run
from interlock.protocol import values
from interlock.protocol.errors import Invalid
from interlock.protocol.outside import Asked
from interlock.runs.transitions import lock_run


def _calls() -> QuerySet[OutsideCall]:
    # Saving a call must not put back a context in which a value has been masked meanwhile.
    calls = OutsideCall.objects.defer("context", "effect__result")
    return calls.select_related("review", "effect")


@prepared.query
def _with_id(call_id: UUID) -> QuerySet[OutsideCall]:
    return _calls().filter(pk=call_id)


@prepared.query
def with_thread(call_id: UUID) -> QuerySet[OutsideCall]:
    """For a look without a lock."""
    return _calls().select_related("run__thread").filter(pk=call_id)


@prepared.query
def _with_key(key: str) -> QuerySet[OutsideCall]:
    return _calls().filter(key=key)


@prepared.query
def _still_open(run_id: UUID, digest: str) -> QuerySet[OutsideCall]:
    return _calls().filter(run=run_id, digest=digest, is_open=True)


@prepared.query
def _run_of(call_id: UUID) -> QuerySet[OutsideCall, UUID]:
    return OutsideCall.objects.filter(pk=call_id).values_list("run", flat=True)


@prepared.query
def _read_as(thread_id: UUID, digest: str) -> QuerySet[OutsideCall, str]:
    same = OutsideCall.objects.filter(run__thread=thread_id, digest=digest).exclude(call_digest="")
    return same.values_list("call_digest", flat=True)[:1]


def call_digest_of(run: Run, asked: Asked) -> str | None:
    """The one that these arguments have got on this thread before, under whatever schema."""
    return prepared.first(_read_as(run.thread_id, asked.digest))


def key_of(run: Run, asked: Asked) -> str | None:
    if asked.call_id is None:
        return None
    return values.digest([run.thread.outside_key, asked.call_id])


def asked_before(run: Run, asked: Asked) -> OutsideCall | None:
    """`run` is the thread's latest, and is locked. The call may be of an earlier one."""
    key = key_of(run, asked)
    call = prepared.first(_with_key(key) if key else _still_open(run.pk, asked.digest))
    if call is None:
        return None
    # An erased call has no digest. It is refused whatever its arguments.
    if call.digest not in ("", asked.digest):
        raise Invalid.at(
            {"call_id": "This id was used for another tool or other arguments. Use a new one."}
        )
    if call.run_id == run.pk:
        call.run = run
    return call


def lock(call_id: UUID) -> OutsideCall:
    """The call, with its run locked."""
    [run_id] = _run_of(call_id)
    run = lock_run(run_id)
    [call] = _with_id(call_id)
    call.run = run
    if effect := call.own_effect:
        effect.run = run
    return call
