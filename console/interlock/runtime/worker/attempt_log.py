"""Logs when an attempt begins and ends, and gives its ids to every line in between."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from interlock.conf import logs
from interlock.models import Attempt
from interlock.runtime.worker.database import STEPS

# People filter their logs by this name, so it stays as it was released.
logger = logging.getLogger("interlock.worker.logbook")


@contextmanager
def logged(attempt: Attempt) -> Iterator[None]:
    fields = {"agent": attempt.run.agent, "attempt": attempt.number, "worker": attempt.worker}
    with logs.about(str(attempt.run_id), str(attempt.pk)):
        logger.info("The attempt began.", extra={"interlock_fields": fields})
        yield
        if logger.isEnabledFor(logging.INFO):
            # Only the database knows whether a cancel came first.
            row = Attempt.objects.filter(pk=attempt.pk).values_list("ending", flat=True)
            fields["ending"] = STEPS.run(row.get)
            logger.info("The attempt ended.", extra={"interlock_fields": fields})
