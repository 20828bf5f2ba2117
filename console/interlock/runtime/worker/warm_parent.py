"""Starts a warm parent in the agents' environment, and learns what it has imported.

It needs neither Django nor a database, so that `interlock check` loads a project as a worker does.
"""

import dataclasses
import os
import socket
import subprocess
from importlib import metadata
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import TextIO

from interlock.conf import variables
from interlock.conf.environment import Environment
from interlock.protocol.control import Catalogue, Setup
from interlock.protocol.errors import SetupError

# Tools run commands and print environments. The console's own secrets stay out of those.
_WITHHELD = (
    "DJANGO_SETTINGS_MODULE",
    "INTERLOCK_DATABASE_URL",
    "INTERLOCK_REDIS_URL",
    "INTERLOCK_SECRET_KEY",
    "INTERLOCK_TOKEN",
    "INTERLOCK_EMAIL_",
    "INTERLOCK_MCP_",
    "INTERLOCK_NOTIFY_",
    "INTERLOCK_OIDC_",
)


class WarmParent:
    def __init__(
        self, setup: Setup, environment: Environment, stdout: TextIO | None = None
    ) -> None:
        kept = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [*environment.command, "interlock.runtime.processes.parent", str(theirs.fileno())],
                env=kept
                | environment.variables
                | {"INTERLOCK_DATA_DIR": str(variables.data_dir())},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        try:
            self.catalogue = self._ask_for_catalogue(setup)
        except BaseException:
            self.close()
            raise

    def _ask_for_catalogue(self, setup: Setup) -> Catalogue:
        with Connection(os.dup(self._socket.fileno())) as talk:
            try:
                talk.send(setup)
                answer: Catalogue | SetupError = talk.recv()
            except (EOFError, OSError):
                raise SetupError(
                    f"Importing the agents of {setup.config_path} ended the process with status "
                    f"{self._process.wait()}. Import each in Python to find out which."
                ) from None
        if isinstance(answer, SetupError):
            raise answer
        versions = {"interlock-console": metadata.version("interlock-console"), **answer.versions}
        agents = [dataclasses.replace(agent, versions=versions) for agent in answer.agents]
        return dataclasses.replace(answer, agents=agents, versions=versions)

    def fork(self) -> tuple[Connection, Connection]:
        """The connections to a new warden and to its executor."""
        (warden, far_warden), (executor, far_executor) = Pipe(), Pipe()
        with far_warden, far_executor:
            socket.send_fds(self._socket, [b"+"], [far_warden.fileno(), far_executor.fileno()])
        return warden, executor

    def close(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()
