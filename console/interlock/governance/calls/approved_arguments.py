"""What was decided is what runs: compares a call with the one that its reviewer approved."""

from interlock.governance.calls.call_history import said_instead
from interlock.governance.masks import masked_values
from interlock.models import Review, Run
from interlock.protocol import values
from interlock.protocol.decisions import NOT_EXECUTED
from interlock.protocol.interrupts import Shape
from interlock.protocol.values import Json
from interlock.protocol.verdicts import Amend, Tell
from interlock.protocol.wire import Begin


def check(run: Run, reviews: list[Review], call: Begin) -> Tell | Amend | None:
    """None if the call may run as it is. Otherwise why not, or the edit that it still lacks."""
    latest = reviews[-1]
    if said := said_instead(reviews):
        return said
    if latest.decision is None:
        return Tell(f"No reviewer has approved this call. {NOT_EXECUTED}")

    def is_this_call(review: Review, args: Json) -> bool:
        return are_the_same(run, args, call.args) and review.tool == values.storable(call.tool)

    if is_this_call(latest, latest.approved_args):
        return None
    # No gate has applied the edit, since the review was the guard's own.
    if any(each.shape == Shape.RULE and is_this_call(each, each.args) for each in reviews):
        return Amend(masked_values.of_run(run).reveal(latest.approved_args))
    return Tell(f"These are not the arguments that the reviewer approved. {NOT_EXECUTED}")


def has_outgrown(run: Run, reviews: list[Review], call: Begin) -> bool:
    """A rule's review was approved before middleware changed the call, so it needs another."""
    if len(reviews) != 1 or reviews[0].shape != Shape.RULE or reviews[0].decision is None:
        return False
    return reviews[0].decision.lets_it_run and isinstance(check(run, reviews, call), Tell)


def are_the_same(run: Run, shown: Json, args: Json) -> bool:
    """Whether a review's masked arguments are these."""
    return values.canonical(masked_values.of_run(run).reveal(shown)) == values.canonical(args)
