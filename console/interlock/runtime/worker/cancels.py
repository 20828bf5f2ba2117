"""This is where a cancel reaches a worker. The kill itself is in `processes/warden.py`.

It has a thread and a connection of its own, and only reads, so it waits for no lock and no disk.
"""

from collections.abc import Callable

from interlock.conf import variables
from interlock.database import connections
from interlock.runs import dispatch
from interlock.runtime.worker.pool import Pool

# A notice wakes it at once. This is for one that came while it was reconnecting.
_LOOK_SECONDS = 1
_CANCELLED = """
    SELECT attempt.id FROM interlock_attempt AS attempt
    JOIN interlock_run AS run ON run.id = attempt.run_id
    WHERE attempt.id = ANY(%s) AND run.status = 'cancelling'
"""


def listen(pool: Pool, on_cancel: Callable[[], None]) -> None:
    """Goes on until the connection to Postgres is lost."""
    with connections.connect(variables.database_url()) as listener:
        listener.execute(f"LISTEN {dispatch.CANCEL_CHANNEL}")
        while True:
            slots = {
                id: slot for id, slot in pool.attempts().items() if not slot.cancelled.is_set()
            }
            found = listener.execute(_CANCELLED, [list(slots)]).fetchall() if slots else []
            for (attempt_id,) in found:
                slots[attempt_id].cancel(attempt_id)
            if found:
                on_cancel()
            list(listener.notifies(timeout=_LOOK_SECONDS, stop_after=1))
