"""Starts the consoles of a test session: from a template, and one at a time in each process."""

import fcntl
import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from tests.support.console import PROJECT, Console, clean_environment


def project(name):
    """The `langgraph.json` of one of the test projects."""
    return PROJECT.with_name(name) / "langgraph.json"


class Consoles:
    def __init__(self, folders, python=None):
        self._folders, self._python = folders, python
        self._shared = {}
        self._running = ExitStack()

    def shared(self, name, config, prepare=lambda console: None, **variables):
        """For tests that leave it whole. It stays up until another console is asked for."""
        if name not in self._shared:
            console = self._running.enter_context(self.own(name, config, **variables))
            prepare(console)
            self._shared[name] = console
        return self._shared[name]

    def own(self, name, config=PROJECT / "langgraph.json", **variables):
        """For a `with` block."""
        return self.in_folder(self._folders.mktemp(name), config, **variables)

    def in_folder(self, folder, config, **variables):
        self.stop_shared()
        template = self._template()
        # As root, Postgres's files belong to another user, which `cp` keeps.
        subprocess.run(["cp", "-a", template / "data", folder / "data"], check=True)
        console = Console(folder, config, **variables)
        if self._python:
            console.config += ["--python", str(self._python)]
        console.tokens = json.loads((template / "tokens.json").read_text())
        return console

    def stop_shared(self):
        self._running.close()
        self._shared = {}

    def _template(self):
        """A data folder with the tables and the people in it, made once for all processes."""
        own = self._folders.getbasetemp()
        folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "template"
        with _locked(folder.with_suffix(".lock")):
            if not (folder / "tokens.json").exists():
                command = [sys.executable, "-m", "tests.support.template", folder / "tokens.json"]
                variables = clean_environment(INTERLOCK_DATA_DIR=str(folder / "data"))
                subprocess.run(command, env=variables, cwd=PROJECT.parents[2], check=True)
        return folder


@contextmanager
def _locked(path):
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
