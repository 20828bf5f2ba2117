"""Starts a worker, and drains it on TERM."""

import functools
import os
import signal
import socket
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from uuid import UUID

from celery import Task, signals
from celery.worker import state as celery_state
from django.db import connection

from interlock.conf import environment, project, variables
from interlock.protocol.control import RETIRE, Setup
from interlock.runs import dispatch
from interlock.runtime.worker import cancels, tracing
from interlock.runtime.worker.database import through_outages
from interlock.runtime.worker.drain import Drain
from interlock.runtime.worker.embedding import EmbeddingDesk, prepare_index
from interlock.runtime.worker.endings import Endings
from interlock.runtime.worker.heartbeat import Heartbeat
from interlock.runtime.worker.intake import Intake
from interlock.runtime.worker.live_policy import LivePolicy
from interlock.runtime.worker.pool import Pool
from interlock.runtime.worker.pruning import prune_forever
from interlock.runtime.worker.upkeep import Upkeep, forever, until_done
from interlock.runtime.worker.upstreams.desk import GatewayDesk
from interlock.system import garbage_collection, right_of_way

# A full threads pool stalls for a second on each refill, so the slots run out first. These
# threads pass on the messages that come meanwhile.
_SPARE_THREADS = 8


def run_worker(
    config_path: Path, python: str | None, imports_listing: str, *, is_alone: bool
) -> None:
    limits, retention_days = variables.worker_limits(), variables.retention_days()
    agents_environment = environment.prepare(config_path, python)
    setup = Setup(
        config_path=str(config_path),
        command=agents_environment.command,
        database_url=variables.database_url(),
        grace_seconds=limits.grace_ms / 1000,
        memory_mb=limits.memory_mb,
        output_mb=limits.output_mb,
        imports_listing=imports_listing,
    )
    pool = Pool(setup, agents_environment, limits.max_runs)
    has_index = prepare_index(project.read(config_path).index, pool.catalogue)
    name = f"{socket.gethostname()}:{os.getpid()}"
    policy = LivePolicy(config_path, pool, name, is_alone=is_alone)
    policy.start()
    tracing.start()
    endings = Endings()
    intake = Intake(pool, endings, name)
    heartbeat, upkeep = (
        Heartbeat(pool, intake, endings, policy, name),
        Upkeep(pool, intake, endings),
    )
    desk = GatewayDesk(pool, policy, config_path.parent, agents_environment, setup.grace_seconds)
    drain = Drain(pool, desk, heartbeat, limits.drain_seconds)
    queues = {dispatch.queue_of(agent.name): agent.name for agent in pool.agents}

    def attempt(task: Task, run_id: str) -> None:
        try:
            intake.receive(UUID(run_id), queues[task.request.delivery_info["routing_key"]])
        finally:
            # There are far more threads than connections, so none may keep one.
            connection.close()

    def on_ready(**_: object) -> None:
        heartbeat.consuming = True
        _in_background(lambda: until_done(lambda: through_outages(heartbeat.announce)))

    def on_retire(*_: object) -> None:
        drain.retire()
        # As Celery's own handler of TERM does, so that it leaves new runs to the next worker.
        celery_state.should_stop = 0

    dispatch.app.task(attempt, name=dispatch.TASK, bind=True)
    signals.worker_ready.connect(on_ready)
    signals.worker_shutting_down.connect(lambda **_: drain.begin(), weak=False)
    signal.signal(RETIRE, on_retire)
    signals.setup_logging.connect(lambda **_: None, weak=False)
    through_outages(heartbeat.report)
    listen = functools.partial(cancels.listen, pool, heartbeat.hurry)
    steps: list[Callable[[], None]] = [heartbeat.beat_forever, listen, policy.look, *upkeep.chores]
    for step in (*steps, desk.listen):
        _in_background(functools.partial(forever, step))
    if has_index:
        _in_background(functools.partial(forever, EmbeddingDesk(pool).listen))
    if retention_days:
        _in_background(lambda: prune_forever(retention_days))
    # Running as root is supported, and is the user's choice.
    warnings.filterwarnings("ignore", "You're running the worker with superuser")
    right_of_way.switch_threads_sooner()
    garbage_collection.settle()
    dispatch.app.Worker(
        hostname=name,
        pool="threads",
        concurrency=pool.size + _SPARE_THREADS,
        queues=list(queues),
        quiet=True,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    ).start()


def _in_background(target: Callable[[], object]) -> None:
    threading.Thread(target=target, daemon=True).start()
