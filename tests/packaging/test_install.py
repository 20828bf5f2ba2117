"""Interlock as pip installs it, outside the checkout and beside a user's own code."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.console import PASSWORD, Console, clean_environment

ROOT = Path(__file__).parents[2]
# `agents` and `console` are also the names of the checkout's source roots.
USER_FILES = {
    "langgraph.json": json.dumps(
        {"dependencies": ["."], "graphs": {"mine": "./agents/billing.py:graph"}}
    ),
    "console.py": "GREETING = 'from my own console.py'\n",
    "agents/__init__.py": "",
    "agents/ledger.py": """
from pathlib import Path

def book(line):
    Path(__file__).parents[1].joinpath("booked").write_text(line)
    return line
""",
    "agents/billing.py": '''
import console
import interlock
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from .ledger import book

def pay(amount: int) -> str:
    """Pay."""
    book(f"{amount} {console.GREETING}")
    return interlock.__file__

class Model(BaseChatModel):
    _llm_type = property(lambda self: "mine")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        calls = [] if len(messages) > 1 else [{"name": "pay", "args": {"amount": 5}, "id": "1"}]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])

graph = create_agent(Model(), [pay], middleware=[HumanInTheLoopMiddleware({"pay": True})])
''',
}


def environment():
    """Without what would steer imports or git, or hide a write of bytecode."""
    theirs = ("PYTHON", "GIT_")
    return {k: v for k, v in clean_environment().items() if not k.startswith(theirs)}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Installation:
    """A new environment that holds Interlock alone, and borrows the tests' other packages."""

    def __init__(self, folder, requirement):
        venv.create(folder, symlinks=True)
        self.bin = folder / "bin"
        [self.site] = folder.glob("lib/python*/site-packages")
        pip = [sys.executable, "-m", "pip", "--python", self.bin / "python"]
        run(*pip, "install", "--no-deps", "--no-cache-dir", requirement, cwd=folder)
        # Python reads no .pth file in a folder that one names, so the editable install stays out.
        borrowed = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
        (self.site / "borrowed.pth").write_text("\n".join(borrowed))

    def listing(self):
        found = {path: path.lstat() for path in [self.site, *self.site.rglob("*")]}
        return {path: (stat.st_size, stat.st_mtime_ns) for path, stat in found.items()}

    @contextmanager
    def up(self, folder):
        before = self.listing()
        with _PlainConsole(folder, self.bin / "interlock") as console:
            yield console
        assert self.listing() == before


class _PlainConsole(Console):
    """`interlock up --port N`, with no variable of Interlock's set."""

    def __init__(self, folder, script):
        super().__init__(folder, config=None)
        self.program = [script]
        self.env = environment()

    def up(self):
        super().up()
        # The harness adds its people from another folder.
        self.env["INTERLOCK_DATA_DIR"] = str(self.folder / ".interlock")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    tracked = run("git", "-c", f"safe.directory={ROOT}", "ls-files", "-z", cwd=ROOT)
    for name in tracked.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    settings = ["user.name=Test", "user.email=test@example.com", "commit.gpgsign=false"]
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    for words in (["init"], ["add", "--all"], ["commit", "--message", "Copy the checkout"]):
        run(*git, *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("from_wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    run(*build, cwd=ROOT)
    return Installation(folder / "my env", next(folder.glob("*.whl")))


@pytest.fixture(scope="module")
def from_git(tmp_path_factory, repository):
    return Installation(tmp_path_factory.mktemp("from_git") / "env", f"git+{repository.as_uri()}")


@pytest.fixture(params=["from_wheel", "from_git"])
def installation(request):
    return request.getfixturevalue(request.param)


def sign_in(console):
    token = re.search(
        r'csrfmiddlewaretoken" value="(\w+)', console.http.get("/accounts/login/").text
    )
    form = {"login": "ana", "password": PASSWORD, "csrfmiddlewaretoken": token[1]}
    assert console.http.post("/accounts/login/", data=form).status_code == 302


def say(console, agent, text):
    return console.start(agent, {"messages": [{"role": "user", "content": text}]})


def test_an_installation_cannot_reach_the_checkouts_code(installation, tmp_path):
    script = """
import interlock, interlock_agents, json, sys
print(json.dumps([interlock.__path__[0], interlock_agents.__path__[0], sys.path]))
"""
    *packages, paths = json.loads(run(installation.bin / "python", "-c", script, cwd=tmp_path))
    assert {Path(package).parent for package in packages} == {installation.site}
    assert not {ROOT, ROOT / "console", ROOT / "agents"} & set(map(Path, paths))


def test_up_in_a_users_folder_completes_an_approval(installation, tmp_path):
    folder = tmp_path / "my project"
    for name, text in USER_FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with installation.up(folder) as console:
        assert f"Agents: {folder / 'langgraph.json'}" in console.log
        paying = say(console, "mine", "Pay")
        assert (paying.card()["args"], (folder / "booked").exists()) == ({"amount": 5}, False)

        sign_in(console)
        page = console.http.get(f"/runs/{paying.id}")
        assert (page.status_code, "Approve" in page.text) == (200, True)
        linked = set(re.findall(r'"/static/([^"?]+)', page.text))
        assert {".css", ".js"} <= {os.path.splitext(name)[1] for name in linked}
        for name in linked:
            assert console.http.get(f"/static/{name}").status_code == 200, name
        served = console.http.get("/static/js/app.js").content
        assert served == (ROOT / "static" / "js" / "app.js").read_bytes()

        paying.decide("approve")
        assert paying.results() == [str(installation.site / "interlock" / "__init__.py")]
        assert (folder / "booked").read_text() == "5 from my own console.py"


def test_the_bundled_agents_write_only_to_the_data_folder(from_wheel, tmp_path):
    with from_wheel.up(tmp_path) as console:
        assert f"Agents: {from_wheel.site}" in console.log
        refund = say(console, "support", "Refund order A-1002")
        refund.decide("approve")
        assert refund.ending() == "succeeded"
        assert say(console, "operations", "Run the backup job for 1 s").ending() == "succeeded"
    demo = tmp_path / ".interlock" / "demo"
    assert json.loads((demo / "ledger.jsonl").read_text())["order_id"] == "A-1002"
    assert (demo / "jobs" / "backup.log").exists()
    assert {path.name for path in tmp_path.iterdir()} == {".interlock", "log"}
