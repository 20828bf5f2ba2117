"""A service asks about a call: finds the call, or records it, and answers."""

from django.db import transaction

from interlock import live
from interlock.audit import trail
from interlock.governance.calls import budgets
from interlock.governance.masks import masking
from interlock.governance.outside import answers, closing, finding, judging
from interlock.governance.rules import versions
from interlock.models import OutsideCall, Person, Run
from interlock.protocol import origins
from interlock.protocol.decisions import NOT_EXECUTED
from interlock.protocol.outside import Answer, Asked, Verdict
from interlock.protocol.states import Owner
from interlock.runs import outside_runs

_REDEFINED = "The tool's definition has changed since this call was asked about."


def ask(service: Person, asked: Asked) -> Answer:
    """It may be repeated, by any number of callers at once. Only one of them gets `proceed`."""
    asked.check()
    with transaction.atomic():
        run = outside_runs.lock_latest(service, asked.thread)
        call = finding.asked_before(run, asked)
        if obstacle := outside_runs.obstacle(run):
            return _turn_away(service, run, asked, call, obstacle)
        if call and _is_outdated(call, asked):
            closing.withdraw_locked(call, _REDEFINED)
            return _ask_anew(service, run, asked, is_redefined=True)
        if call is None:
            return _ask_anew(service, run, asked)
        closing.lapse_if_due(call)
        return answers.standing(call) or judging.judge(run, call, asked)


def _ask_anew(service: Person, run: Run, asked: Asked, *, is_redefined: bool = False) -> Answer:
    if run.has_ended:
        run = outside_runs.open_run(service, run.thread)
    call = _add(service, run, asked, is_redefined=is_redefined)
    run.step_at = run.locked_at
    budgets.save_counts(run)
    return judging.judge(run, call, asked)


def _is_outdated(call: OutsideCall, asked: Asked) -> bool:
    """It could still run, and was asked about under another definition of its tool."""
    return call.definition != asked.definition and closing.may_yet_run(call)


def _add(service: Person, run: Run, asked: Asked, *, is_redefined: bool = False) -> OutsideCall:
    detail: dict[str, object] = {**origins.current()}
    context = None
    # Nothing could erase what was added to a thread after its erasure.
    if not run.thread.pruned_at:
        versions.copy_to(run)
        # The arguments first, since the context may repeat a masked one.
        masking.hide_args(run, asked.tool, asked.args)
        context = masking.hide(run, asked.context)
    call = OutsideCall.objects.create(
        run=run,
        key=finding.key_of(run, asked),
        server=asked.server,
        tool=asked.tool,
        digest="" if run.thread.pruned_at else asked.digest,
        definition=asked.definition,
        is_redefined=is_redefined,
        context=context,
        is_open=asked.call_id is None,
    )
    detail["call"] = call.call_key
    if asked.server:
        detail["server"] = asked.server
    if context is not None:
        detail["context"] = masking.for_audit(run, context)
    trail.record(
        "call.asked",
        owner=Owner.WORKFLOW,
        actor=service.username,
        run=run,
        tool=asked.tool,
        detail=detail,
    )
    live.run_changed(run.pk)
    return call


def _turn_away(
    service: Person, run: Run, asked: Asked, call: OutsideCall | None, why: str
) -> Answer:
    """A new call stays refused after the release. An earlier one then gets its own answer again."""
    if call:
        fate = "This call had started before that." if call.own_effect else NOT_EXECUTED
        return answers.of(call, Verdict.REFUSED, message=f"{why} {fate}")
    call = _add(service, run, asked)
    detail: dict[str, object] = {"call": call.call_key, "reason": why}
    if not run.thread.pruned_at:
        detail["args"] = masking.hide_args(run, asked.tool, asked.args)
    trail.record("call.refused", owner=Owner.POLICY, run=run, tool=asked.tool, detail=detail)
    call.is_open = False
    return closing.refuse(call, f"{why} {NOT_EXECUTED}")
