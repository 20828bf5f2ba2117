"""Starts a worker, and drains it on TERM."""

import functools
import os
import socket
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path

from celery import signals

from interlock.conf import variables
from interlock.protocol.control import Setup
from interlock.protocol.errors import SetupError
from interlock.protocol.wire import SelfCheck
from interlock.runs import dispatch
from interlock.runtime.worker.attempt import run_attempt
from interlock.runtime.worker.database import through_outages
from interlock.runtime.worker.heartbeat import Heartbeat
from interlock.runtime.worker.notifier import Notifier
from interlock.runtime.worker.pool import Pool
from interlock.runtime.worker.pruning import prune_forever
from interlock.runtime.worker.upkeep import Upkeep, forever
from interlock.system import garbage_collection

# A full threads pool stalls for a second on each refill, so the slots run out first.
_SPARE_THREADS = 8
# After the drain: time to kill what is left and to record that.
_LAST_SECONDS = 2


def run_worker(config_path: Path) -> None:
    limits, retention_days = variables.worker_limits(), variables.retention_days()
    setup = Setup(
        config_path=config_path,
        database_url=variables.database_url(),
        grace_seconds=limits.grace_ms / 1000,
    )
    notifier = Notifier(config_path)
    pool = Pool(setup, limits.max_runs)
    _check_patches(pool)
    notifier.start()
    name = f"{socket.gethostname()}:{os.getpid()}"
    heartbeat, upkeep = Heartbeat(pool, name), Upkeep(pool)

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

    def on_term(**_: object) -> None:
        # Not a daemon: Celery may be done before the drain is.
        threading.Thread(target=_drain, args=(pool, heartbeat, limits.drain_seconds)).start()

    dispatch.app.task(attempt, name=dispatch.TASK)
    signals.worker_ready.connect(on_ready)
    signals.worker_shutting_down.connect(on_term)
    signals.setup_logging.connect(lambda **_: None, weak=False)
    through_outages(heartbeat.report)
    for step in (heartbeat.listen, *upkeep.chores):
        _in_background(functools.partial(forever, step))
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


def _check_patches(pool: Pool) -> None:
    slot = pool.take()
    assert slot is not None
    slot.executor.send(SelfCheck())
    try:
        problem = slot.executor.recv()
    except (EOFError, OSError):
        problem = "the executor died"
    if problem:
        raise SetupError(
            f"The worker will not start, because its agents would not be guarded: {problem}. "
            "Install the LangChain and LangGraph versions that interlock-console asks for."
        )
    pool.give_back(slot)


def _drain(pool: Pool, heartbeat: Heartbeat, seconds: int) -> None:
    """Each run stops at the end of its step, and goes back to the queue for another worker."""
    pool.draining = True
    goodbye = _in_background(lambda: through_outages(heartbeat.report))
    kill_at = time.monotonic() + seconds
    while not pool.is_empty and time.monotonic() < kill_at + _LAST_SECONDS:
        for slot in pool.busy():
            if time.monotonic() < kill_at:
                slot.drain()
            else:
                slot.ask_to_stop("The worker shut down before the step ended.")
        time.sleep(0.1)
    goodbye.join(0.5)
    # Celery's own shutdown would wait for Redis and Postgres, and either may be down.
    os._exit(0)


def _in_background(target: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    return thread
