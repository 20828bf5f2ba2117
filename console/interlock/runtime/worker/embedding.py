"""Prepares a project's `store.index`, and embeds for the store's routes."""

import logging

from interlock.conf import variables
from interlock.conf.project import store_index
from interlock.database import connections
from interlock.protocol import embedding
from interlock.protocol.control import Catalogue
from interlock.protocol.embedding import Embed, Embedded, Index, Wanted
from interlock.runs.store import embeddings, vector_table
from interlock.runtime.worker.database import through_outages
from interlock.runtime.worker.pool import Pool
from interlock.runtime.worker.slot import Slot

logger = logging.getLogger(__name__)

# A notice wakes it at once. This is for one that came while it was reconnecting.
_LOOK_SECONDS = 2
# The executor gives up first, unless the function has frozen it.
_ANSWER_SECONDS = embedding.SECONDS + 5


def prepare_index(index: Index | None, catalogue: Catalogue) -> bool:
    """Whether the project has an index that works. If it cannot work, a warning says why."""
    problem = through_outages(vector_table.prepare) if index else None
    if problem:
        problem = f"{problem} {store_index.WITHOUT}"
        logger.warning("%s", problem)
        catalogue.warnings.append(problem)
    through_outages(embeddings.publish, [agent.name for agent in catalogue.agents], problem)
    return problem == ""


class EmbeddingDesk:
    """It has an executor of its own, so that a worker which is full of runs still answers."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._slot: Slot | None = None

    def listen(self) -> None:
        """Goes on until the connection to Postgres is lost."""
        with connections.connect(variables.database_url()) as listener:
            listener.execute(f"LISTEN {embeddings.CHANNEL}")
            while True:
                while not self._pool.draining and (taken := through_outages(embeddings.claim)):
                    answers = self._embed(list(taken.values()))
                    for request_id, embedded in zip(taken, answers, strict=True):
                        through_outages(embeddings.answer, request_id, embedded)
                list(listener.notifies(timeout=_LOOK_SECONDS, stop_after=1))

    def _embed(self, wanted: list[Wanted]) -> list[Embedded]:
        if self._slot and not self._slot.reusable:
            self._discard(self._slot)
        slot = self._slot = self._slot or self._pool.fork()
        try:
            slot.executor.send(Embed(wanted))
            if slot.executor.poll(_ANSWER_SECONDS):
                answers: list[Embedded] = slot.executor.recv()
                return answers
            error = f"The embedding function gave no answer in {_ANSWER_SECONDS} s."
        except (EOFError, OSError):
            error = "The embedding function ended its process."
        self._discard(slot)
        return [Embedded({}, error) for _ in wanted]

    def _discard(self, slot: Slot) -> None:
        self._slot = None
        slot.stop("The embedding function failed.")
        slot.close()
