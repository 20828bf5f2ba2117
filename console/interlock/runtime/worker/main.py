"""Starts a worker, and drains it on TERM."""

import functools
import os
import signal
import socket
import threading
import warnings
from collections.abc import Callable
from pathlib import Path

from celery import signals
from celery.worker import state as celery_state

from interlock.conf import environment, project, variables
from interlock.protocol.control import RETIRE, Setup
from interlock.runs import dispatch
from interlock.runtime.worker.attempt import run_attempt
from interlock.runtime.worker.database import through_outages
from interlock.runtime.worker.drain import Drain
from interlock.runtime.worker.embedding import EmbeddingDesk, prepare_index
from interlock.runtime.worker.heartbeat import Heartbeat
from interlock.runtime.worker.notifier import Notifier
from interlock.runtime.worker.pool import Pool
from interlock.runtime.worker.pruning import prune_forever
from interlock.runtime.worker.upkeep import Upkeep, forever
from interlock.system import garbage_collection

# A full threads pool stalls for a second on each refill, so the slots run out first.
_SPARE_THREADS = 8


def run_worker(config_path: Path, python: str | None, imports_listing: str = "") -> None:
    limits, retention_days = variables.worker_limits(), variables.retention_days()
    agents_environment = environment.prepare(config_path, python)
    setup = Setup(
        config_path=str(config_path),
        command=agents_environment.command,
        database_url=variables.database_url(),
        grace_seconds=limits.grace_ms / 1000,
        imports_listing=imports_listing,
    )
    notifier = Notifier(config_path)
    pool = Pool(setup, agents_environment, limits.max_runs)
    has_index = prepare_index(project.read(config_path).index, pool.catalogue)
    notifier.start()
    name = f"{socket.gethostname()}:{os.getpid()}"
    heartbeat, upkeep = Heartbeat(pool, name), Upkeep(pool)
    drain = Drain(pool, heartbeat, limits.drain_seconds)

    def attempt(run_id: str) -> None:
        if slot := pool.take():
            try:
                run_attempt(slot, run_id, name)
            finally:
                was_full = not pool.free
                pool.give_back(slot)
            if was_full:
                through_outages(upkeep.send_queued)

    def on_ready(**_: object) -> None:
        heartbeat.consuming = True
        _in_background(lambda: through_outages(heartbeat.announce))

    def on_retire(*_: object) -> None:
        drain.retire()
        # As Celery's own handler of TERM does, so that it leaves new runs to the next worker.
        celery_state.should_stop = 0

    dispatch.app.task(attempt, name=dispatch.TASK)
    signals.worker_ready.connect(on_ready)
    signals.worker_shutting_down.connect(lambda **_: drain.begin(), weak=False)
    signal.signal(RETIRE, on_retire)
    signals.setup_logging.connect(lambda **_: None, weak=False)
    through_outages(heartbeat.report)
    for step in (heartbeat.listen, *upkeep.chores):
        _in_background(functools.partial(forever, step))
    if has_index:
        _in_background(functools.partial(forever, EmbeddingDesk(pool).listen))
    if retention_days:
        _in_background(lambda: prune_forever(retention_days))
    # Running as root is supported, and is the user's choice.
    warnings.filterwarnings("ignore", "You're running the worker with superuser")
    queues = [dispatch.queue_of(agent.name) for agent in pool.catalogue.agents if not agent.error]
    garbage_collection.settle()
    dispatch.app.Worker(
        hostname=name,
        pool="threads",
        concurrency=pool.size + _SPARE_THREADS,
        queues=queues,
        quiet=True,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()


def _in_background(target: Callable[[], object]) -> None:
    threading.Thread(target=target, daemon=True).start()
