"""The executor runs agent code, one attempt at a time."""

import asyncio
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import psycopg

from interlock.conf import logs, project
from interlock.policy.model import Policy
from interlock.protocol.control import CheckHandlers, Setup
from interlock.protocol.embedding import Embed
from interlock.protocol.endings import Done, Ending, Failed, Lost
from interlock.protocol.wire import Job, Reply, Request
from interlock.runtime.langgraph import drive
from interlock.runtime.langgraph.guard import results
from interlock.runtime.langgraph.loading import handlers, load
from interlock.runtime.langgraph.patches import standard_output
from interlock.runtime.langgraph.persistence import connection_slots, embedder
from interlock.runtime.processes import import_listing
from interlock.system import linux

# Blocking code runs in these. Any limit would deadlock when that many subagents
# or tasks each hold a thread and wait for another. A thread starts only when none is idle.
_THREADS = sys.maxsize
# An idle thread ends within a millisecond of being told to. A busy one is a leftover.
_THREAD_EXIT_SECONDS = 0.2


def start(channel: Connection, setup: Setup, loaded: load.Loaded, slots_file: int) -> None:
    if linux.AVAILABLE:
        database = connection_slots.Connection(setup.database_url, slots_file)
        _Executor(channel, database, loaded).serve()
        return
    # macOS's system libraries crash in a forked child, so it takes a new interpreter.
    os.set_inheritable(channel.fileno(), True)
    os.set_inheritable(slots_file, True)
    words = [str(channel.fileno()), setup.config_path, str(slots_file), setup.imports_listing]
    environment = {**os.environ, "INTERLOCK_DATABASE_URL": setup.database_url}
    os.execve(setup.command[0], [*setup.command, __name__, *words], environment)


class _Executor:
    def __init__(
        self, channel: Connection, database: connection_slots.Connection, loaded: load.Loaded
    ) -> None:
        self.channel, self.database, self.loaded = channel, database, loaded
        self.control = drive.new_control()
        self._asking = threading.Lock()
        # One loop for life: agents' HTTP clients keep connections that belong to it.
        self.loop = asyncio.new_event_loop()

    def serve(self) -> None:
        logs.reformat_agents(standard_output.masked)
        asyncio.set_event_loop(self.loop)
        # Not on the event loop, which an agent's `async` node may block.
        threading.Thread(target=self.database.share_forever, daemon=True).start()
        signal.signal(signal.SIGUSR1, lambda *_: self.control.request_drain())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1])
        with suppress(EOFError, ConnectionError):
            while True:
                match self.channel.recv():
                    case Job() as job:
                        done = self._attempt(job)
                        with self._asking:
                            self.channel.send(done)
                    case Policy() as policy:
                        self._follow(policy)
                    case CheckHandlers(named):
                        import_listing.add(named.values())
                        self.channel.send(handlers.problem(self.loaded.project, named))
                    case Embed(wanted):
                        answering = embedder.answer(self.loaded.embedder, wanted)
                        self.channel.send(self.loop.run_until_complete(answering))

    def ask(self, request: Request[Reply]) -> Reply:
        with self._asking:
            try:
                self.channel.send(request)
                reply: Reply | Policy = self.channel.recv()
                while isinstance(reply, Policy):
                    self._follow(reply)
                    reply = self.channel.recv()
            except (EOFError, OSError):
                # The worker is gone. An exception here could be taken for the tool's own.
                os._exit(1)
            return reply

    def _follow(self, policy: Policy) -> None:
        declarations = self.loaded.declarations
        declarations.handlers = handlers.by_target(self.loaded.project, policy.handlers)
        declarations.policy = policy

    def _attempt(self, job: Job) -> Done:
        logs.whole_process_is_about(job.run_id, job.attempt_id)
        before = set(threading.enumerate())
        threads = ThreadPoolExecutor(_THREADS)
        self.loop.set_default_executor(threads)
        try:
            ending = self.loop.run_until_complete(self._drive(job))
        except (SystemExit, KeyboardInterrupt) as error:
            return Done(Failed(f"The agent's code raised {results.describe(error)}"), True)
        threads.shutdown(wait=False)
        deadline = time.monotonic() + _THREAD_EXIT_SECONDS
        for thread in set(threading.enumerate()) - before:
            with suppress(RuntimeError):
                thread.join(max(0, deadline - time.monotonic()))
        # The warden may be about to kill this process.
        sys.stdout.flush()
        return Done(
            ending, bool(set(threading.enumerate()) - before or asyncio.all_tasks(self.loop))
        )

    async def _drive(self, job: Job) -> Ending:
        try:
            with self.database.lent():
                pass
        except psycopg.OperationalError as error:
            return Lost(f"The executor could not connect to Postgres: {error}", crash=True)
        return await drive.drive(self.loaded, job, self, self.database, self.control)


if __name__ == "__main__":
    _descriptor = int(sys.argv[1])
    os.set_inheritable(_descriptor, False)
    _database = connection_slots.Connection(
        os.environ.pop("INTERLOCK_DATABASE_URL"), int(sys.argv[3])
    )
    _project = project.read(Path(sys.argv[2]))
    if sys.argv[4]:
        import_listing.keep(sys.argv[4], _project)
    _Executor(Connection(_descriptor), _database, load.load(_project, Policy())).serve()
