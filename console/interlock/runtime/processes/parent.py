"""The warm parent imports the agents once, and forks a warden whenever its worker asks.

It keeps one thread and no connection, since neither survives a fork.
"""

import asyncio
import functools
import gc
import os
import signal
import socket
import sys
import tempfile
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from interlock.conf import project
from interlock.policy.model import Policy
from interlock.protocol.control import Catalogue, Setup
from interlock.protocol.errors import SetupError
from interlock.runtime.langgraph import versions
from interlock.runtime.langgraph.loading import child_process, imported, load
from interlock.runtime.langgraph.patches import installing
from interlock.runtime.processes import executor, import_listing, warden
from interlock.system import garbage_collection, linux

# Only so that a check which hangs ends in a message.
_CHECK_SECONDS = 120


def main(descriptor: int) -> None:
    garbage_collection.collect_less_often()
    os.set_inheritable(descriptor, False)
    with Connection(os.dup(descriptor)) as worker:
        setup: Setup = worker.recv()
        # An import may never end, and a reload or Ctrl-C may end the worker meanwhile.
        linux.die_with(os.getppid(), signal.SIGKILL)
        has_ended_already = worker.poll()
        if has_ended_already:
            return
        try:
            loaded = _load(setup)
            _check_patches()
        except SetupError as error:
            worker.send(error)
            return
        # No longer: the signal would come when the worker's thread that started this one ends.
        linux.die_with(os.getppid(), 0)
        worker.send(
            Catalogue(
                loaded.infos,
                versions.installed(),
                loaded.warnings,
                loaded.arguments,
                loaded.handler_problem,
            )
        )
    slots_file = tempfile.TemporaryFile()  # noqa: SIM115 - open for the life of the process
    gc.collect()
    garbage_collection.settle()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=descriptor)
    while descriptors := socket.recv_fds(requests, 1, 2)[1]:
        for each in descriptors:
            os.set_inheritable(each, False)
        with Connection(descriptors[0]) as control, Connection(descriptors[1]) as channel:
            if os.fork() == 0:
                try:
                    requests.close()
                    serve = functools.partial(
                        executor.start, channel, setup, loaded, slots_file.fileno()
                    )
                    warden.watch(control, channel, setup, serve)
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(0)


def _load(setup: Setup) -> load.Loaded:
    found = project.read(Path(setup.config_path))
    try:
        policy = project.policy_of(found.path)
    except SetupError:
        # The worker reports the mistake, and goes on with the last good version if there is one.
        policy = Policy()
    if not setup.imports_listing:
        return load.load(found, policy)
    import_listing.keep(setup.imports_listing, found)
    import_listing.add(policy.handlers.values())
    loaded = load.load(found, policy)
    # These include the files that an import looked for in vain.
    imported.list_in(setup.imports_listing, loaded.files)
    return loaded


def _check_patches() -> None:
    problem = child_process.run(lambda: asyncio.run(installing.problem()), _CHECK_SECONDS)
    if problem != "":
        found = ", ".join(map(" ".join, versions.installed().items()))
        raise SetupError(
            f"No agent may start, because it would not be guarded: {problem or 'the check died'}. "
            f"Try other versions of LangChain and LangGraph. These are installed: {found}."
        )


if __name__ == "__main__":
    main(int(sys.argv[1]))
    # An agent's import may have started a thread that would keep this process alive.
    os._exit(0)
