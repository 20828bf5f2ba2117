"""The warm parent imports the agents once, and forks a warden whenever its worker asks.

It keeps one thread and no connection, since neither survives a fork.
"""

import functools
import gc
import os
import signal
import socket
import sys
import tempfile
import traceback
from importlib import metadata
from multiprocessing.connection import Connection

from interlock.conf import project
from interlock.protocol.control import Catalogue, Setup
from interlock.protocol.errors import SetupError
from interlock.runtime.langgraph.loading import load
from interlock.runtime.processes import executor, warden
from interlock.system import garbage_collection

_LIBRARIES = (
    "interlock-console",
    "langchain",
    "langchain-core",
    "langgraph",
    "langgraph-checkpoint-postgres",
)


def main(descriptor: int) -> None:
    garbage_collection.collect_less_often()
    os.set_inheritable(descriptor, False)
    with Connection(os.dup(descriptor)) as worker:
        setup: Setup = worker.recv()
        try:
            loaded = load.load(project.read(setup.config_path))
        except SetupError as error:
            worker.send(error)
            return
        versions = {name: metadata.version(name) for name in _LIBRARIES}
        worker.send(Catalogue(loaded.infos, versions, loaded.warnings))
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


if __name__ == "__main__":
    main(int(sys.argv[1]))
    # An agent's import may have started a thread that would keep this process alive.
    os._exit(0)
