"""The events of a closed review and of a finished run. Few destinations name them."""

from interlock.governance.rules import versions
from interlock.models import Review, Run
from interlock.notifications import outbox
from interlock.protocol.notices import Event


def review_closed(review: Review) -> None:
    """For one that was decided, or has expired."""
    event = Event(f"review.{review.status}")
    if _may_be_named(event, review.run):
        outbox.write(event, review.run, review)


def run_ended(run: Run) -> None:
    event = Event(f"run.{run.status}")
    if event == Event.RUN_FAILED or _may_be_named(event, run):
        outbox.write(event, run, None)


def _may_be_named(event: Event, run: Run) -> bool:
    """A run's lock comes with its policy, which spares nearly every ending a query."""
    if not hasattr(run, "policy_digest"):
        return True
    return any(event in each.events for each in versions.of_run(run).policy.destinations)
