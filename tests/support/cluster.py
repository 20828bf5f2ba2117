"""The services of docker-compose.yml as plain processes, on the tests' Postgres and Redis."""

import copy
import functools
import itertools
import json
import os
import re
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import httpx

from interlock.conf import variables as config
from tests.support import programs, stores
from tests.support.console import PROJECT, Console, eventually, free_port

ROOT = Path(__file__).parents[2]
_redis_databases = itertools.count(1)


def compose_config(**dotenv):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "docker-compose.yml", folder)
        Path(folder, ".env").write_text("".join(f"{k}={v}\n" for k, v in dotenv.items()))
        command = [programs.docker_compose(), "config", "--format", "json"]
        return subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True)


@functools.cache
def services():
    said = compose_config(POSTGRES_PASSWORD="p", INTERLOCK_SECRET_KEY="k")
    assert (said.returncode, said.stderr) == (0, "")
    return json.loads(said.stdout)["services"]


def documented(language, holding):
    """The one block of docs/deployment.md that holds this text."""
    blocks = re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S
    )
    [found] = [block for block in blocks if holding in block]
    return found


class Cluster(Console):
    """It starts on empty services, with no process. Its own API calls go to the first web."""

    def __init__(self, folder, **variables):
        self.database_url = stores.new_database(f"cluster_{uuid.uuid4().hex}")
        shared = {
            "INTERLOCK_DATABASE_URL": self.database_url,
            "INTERLOCK_REDIS_URL": f"{config.redis_url()}?db={next(_redis_databases)}",
            "INTERLOCK_SECRET_KEY": os.urandom(32).hex(),
            "INTERLOCK_AUDIT_DIR": str(folder / "audit"),
        }
        super().__init__(folder)
        composed = services()["worker"]["environment"]
        assert set(shared) <= set(composed)
        self.env = self.env | composed | shared | variables
        self.webs, self.workers, self.processes = [], {}, []

    def up(self):
        migrated = self.command(*services()["migrate"]["command"])
        assert "Password: " in migrated.stdout, migrated.stderr

    def down(self):
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.wait(30)
        for web in self.webs:
            web.http.close()

    def add_web(self, **variables):
        """Returns the cluster as it is seen through this web."""
        web = copy.copy(self)
        web.env = self.env | variables
        if self.webs:
            web.port = free_port()
            web.url = f"http://127.0.0.1:{web.port}"
            web.http = httpx.Client(base_url=web.url, trust_env=False, timeout=30)
        words = [word.replace("0.0.0.0", "127.0.0.1") for word in services()["web"]["command"]]
        self.processes.append(web.spawn(*words, "--port", str(web.port)))
        self.webs.append(web)
        return web

    def add_worker(self, name, policy="", **graphs):
        """Each graph is a target in the test project. Without any, it keeps those that it had."""
        project = self.folder / name
        if graphs:
            project.mkdir()
            targets = {agent: f"{PROJECT}/{target}" for agent, target in graphs.items()}
            document = {"dependencies": [str(PROJECT)], "graphs": targets}
            (project / "langgraph.json").write_text(json.dumps(document))
            (project / "interlock.toml").write_text(policy)
        service = services()["worker"]
        [mount] = [each["target"] for each in service["volumes"] if each["type"] == "bind"]
        words = [word.replace(mount, str(project)) for word in service["command"]]
        self.workers[name] = self.spawn(*words)
        self.processes.append(self.workers[name])

    def is_healthy(self, service):
        kind, program, *words = services()[service]["healthcheck"]["test"]
        assert (kind, program) == ("CMD", "interlock")
        port = ["--port", str(self.port)] if service == "web" else []
        return self.command(*words, *port).returncode == 0

    def wait_until_ready(self):
        def ready():
            assert all(worker.poll() is None for worker in self.workers.values()), self.log
            names = self.sql("SELECT name FROM interlock_worker WHERE ready")
            pids = {int(name.rpartition(":")[2]) for (name,) in names}
            return pids >= {worker.pid for worker in self.workers.values()}

        eventually(ready, 120)
        for web in self.webs:
            eventually(functools.partial(web.is_healthy, "web"), 90)

    def workers_of(self, run):
        names = {str(worker.pid): name for name, worker in self.workers.items()}
        found = self.sql("SELECT worker FROM interlock_attempt WHERE run_id = %s", run.id)
        return {names[worker.rpartition(":")[2]] for (worker,) in found}
