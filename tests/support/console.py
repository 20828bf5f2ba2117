"""A real `interlock up`, driven from outside."""

import functools
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import httpx
import psutil
import psycopg
from langgraph_sdk import get_sync_client

from interlock.conf import variables
from interlock.protocol.states import ENDED

PROJECT = Path(__file__).with_name("project")
PASSWORD = "kettle-marble-window-7"
ROLES = {
    "ana": "admin",
    "otto": "operator",
    "rosa": "reviewer",
    "remy": "reviewer",
    "quinn": "requester",
    "aldo": "auditor",
}
# One process for everybody; the command line would start two for each.
_ADD_PEOPLE = """
import contextlib, django, json, sys
django.setup()
from interlock.accounts import people
roles, password = json.loads(sys.argv[1])
for name, role in roles.items():
    with contextlib.suppress(people.Conflict):
        people.add_person(name, roles=[people.Role(role)], password=None)
people.Person.objects.filter(username__in=roles).update(password=people.hash_password(password))
print(json.dumps({name: people.create_token(name) for name in roles}))
"""


def eventually(look, seconds=30):
    """The first true thing that `look` returns."""
    began = time.monotonic()
    while True:
        if found := look():
            return found
        waited = time.monotonic() - began
        if waited > seconds:
            raise AssertionError(f"Still {found!r} after {seconds} s")
        # Looking takes processor time from whatever is being waited for.
        time.sleep(min(0.03 + waited / 3, 0.25))


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill(*processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: not any(is_running(process.pid) for process in processes))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def clean_environment(**more):
    # Without cached bytecode, each process would compile Interlock again.
    ours = ("INTERLOCK_", "DJANGO_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | more


def add_people(environment):
    """Returns each person's token."""
    said = subprocess.check_output(
        [sys.executable, "-c", _ADD_PEOPLE, json.dumps([ROLES, PASSWORD])],
        env={**environment, "DJANGO_SETTINGS_MODULE": "interlock.settings"},
    )
    return json.loads(said)


def sdk_of(console, who):
    return get_sync_client(url=f"{console.url}/langgraph", api_key=console.tokens[who])


class Console:
    def __init__(self, folder, config=PROJECT / "langgraph.json", **variables):
        self.folder, self.port = folder, free_port()
        self.config = ["--config", str(config)] if config else []
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = clean_environment(INTERLOCK_DATA_DIR=str(folder / "data"), **variables)
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=30)
        self.program = [sys.executable, "-Pm", "interlock"]
        self.process = None
        self.tokens = {}
        # By person: a browser's cookies from an earlier sign-in.
        self.cookies = {}

    @functools.cached_property
    def database_url(self):
        with mock.patch.dict(os.environ, self.env, clear=True):
            return variables.database_url()

    def __enter__(self):
        try:
            self.up()
            self.tokens = self.tokens or add_people(self.env)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.down()
        self.http.close()

    # Processes.

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def spawn(self, *words):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(
                [*self.program, *words],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def up(self):
        self.process = self.spawn("up", *self.config, "--port", str(self.port))
        before = self.log.count("is running at")

        def announced():
            assert self.process.poll() is None, self.log
            return self.log.count("is running at") > before

        eventually(announced, 240)

    @contextmanager
    def second_worker(self):
        worker = self.spawn("worker", *self.config)
        try:
            query = "SELECT 1 FROM interlock_worker WHERE name LIKE %s AND ready"
            eventually(lambda: self.sql(query, f"%:{worker.pid}"), 90)
            yield worker
        finally:
            worker.terminate()
            worker.wait(30)

    def down(self):
        self.process.terminate()
        return self.process.wait(30)

    def wait_until_ready(self):
        def ready():
            with suppress(httpx.TransportError):
                return self.http.get("/readyz").status_code == 200

        def has_a_living_worker():
            """A killed worker's last heartbeat satisfies /readyz for some seconds."""
            with suppress(psycopg.OperationalError):
                names = self.sql("SELECT name FROM interlock_worker WHERE ready")
                return any(is_running(name.rpartition(":")[2]) for (name,) in names)

        eventually(lambda: has_a_living_worker() and ready(), 120)

    def command(self, *words, stdin=""):
        return subprocess.run(
            [*self.program, *words],
            cwd=self.folder,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def everything(self):
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def part(self, *names):
        """The child of `up` that has one of these as its program or its command."""

        def find():
            for child in psutil.Process(self.process.pid).children():
                with suppress(psutil.Error):
                    if {child.name(), *child.cmdline()[3:4]} & set(names) and is_running(child.pid):
                        return child
            return None

        return eventually(find)

    def sql(self, statement, *params):
        with psycopg.connect(self.database_url, autocommit=True) as database:
            cursor = database.execute(statement, params or None)
            return cursor.fetchall() if cursor.description else None

    # The API.

    def api(self, method, path, who="ana", status=None, **request):
        headers = {"x-api-key": self.tokens[who]}
        answer = self.http.request(method, f"/api/v1/{path}", headers=headers, **request)
        assert answer.status_code in ([status] if status else [200, 201]), answer.text
        return answer.json()

    def start(self, agent, input, after=None, who="otto", status=None, **more):
        body = {"agent": agent, "input": input, "thread_id": after and after.thread_id, **more}
        started = self.api("POST", "runs", who, status, json=body)
        return started if status else Run(self, started["id"], started["thread_id"])

    def decide(self, review, type, who="rosa", status=None, **more):
        path = f"reviews/{review['id']}/decision"
        return self.api("POST", path, who, status, json={"type": type, **more})


class Run:
    def __init__(self, console, id, thread_id):
        self.console, self.id, self.thread_id = console, id, thread_id

    def __getitem__(self, field):
        return self.console.api("GET", f"runs/{self.id}")[field]

    def list(self, what, **filters):
        return self.console.api("GET", what, params={"run": self.id, **filters})["items"]

    def awaits(self, look, seconds=40):
        try:
            return eventually(look, seconds)
        except AssertionError as error:
            error.add_note(f"The run's trail: {self.actions()}\n{self.console.log[-2000:]}")
            raise

    def reaches(self, status):
        self.awaits(lambda: self["status"] == status)

    def ending(self, seconds=40):
        self.awaits(lambda: self["status"] in ENDED, seconds)
        return self["status"]

    def cards(self):
        def look():
            failed, cards = self["status"] == "failed", self.list("reviews", status="pending")
            assert cards or not failed, self["error"]
            return cards

        return self.awaits(look)

    def card(self):
        [only] = self.cards()
        return only

    def decide(self, type, **more):
        return self.console.decide(self.card(), type, **more)

    def cancel(self):
        return self.console.api("POST", f"runs/{self.id}/cancel", "otto", json={"reason": "enough"})

    def settle(self, type, **more):
        card = self.card()
        assert card["kind"] == "unknown_outcome"
        return self.console.decide(card, type, who="otto", **more)

    def actions(self):
        return [entry["action"] for entry in self.list("audit")]

    def effects(self):
        return [(effect["tool"], effect["status"]) for effect in self.list("effects")]

    def results(self):
        """What the model was told by tools, as the thread's final state has it."""
        assert self.ending() == "succeeded", self["error"]
        return [m["content"] for m in self["output"]["messages"] if m.get("type") == "tool"]


class Bench:
    """A folder in which the test project's tools leave what they did."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder = folder

    def read(self, name="done"):
        file = self.folder / name
        return file.read_text().splitlines() if file.exists() else []

    def touch(self, name):
        (self.folder / name).touch()

    def pids(self, count=1):
        return eventually(lambda: len(pids := self.read("pids")) >= count and list(map(int, pids)))

    def call(self, tool, id=None, **args):
        call = {"name": tool, "args": {"bench": str(self.folder), **args}}
        return call if id is None else call | {"id": id}

    def plan(self, *turns):
        """Input on which the model proposes one call, or one list of calls, per turn."""
        turns = [turn if isinstance(turn, list) else [turn] for turn in turns]
        return {"messages": [{"role": "user", "content": json.dumps(turns)}]}
