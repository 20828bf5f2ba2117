"""The console in its environment, and a project's agents in theirs."""

import dataclasses
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from interlock.conf.environment import interpreters, supported
from interlock.protocol.errors import SetupError
from tests.support import environments
from tests.support.console import clean_environment

AGENT = """
import subprocess, sys
from typing_extensions import TypedDict

from interlock import effect
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

class State(TypedDict):
    bench: str
    said: list

@effect(kind="irreversible")
def pay(bench, amount):
    with open(f"{bench}/done", "a") as done:
        print("paid", amount, file=done)
    return subprocess.getoutput("python -c 'import sys; print(sys.prefix)'")

def ask(state):
    first = interrupt("How much?")
    prefix = pay(state["bench"], first)
    second = interrupt("How much more?")
    return {"said": [first, second, prefix, pay(state["bench"], second)]}

graph = StateGraph(State).add_node(ask).add_edge(START, "ask")
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "langgraph.json").write_text('{"graphs": {"payer": "./agent.py:graph"}}')
    return tmp_path


def interlock(folder, *words, **variables):
    command = [sys.executable, "-Pm", "interlock", *map(str, words)]
    return subprocess.run(
        command, cwd=folder, env=clean_environment(**variables), capture_output=True, text=True
    )


def files_in(folder):
    return {path for path in folder.rglob("*") if "__pycache__" not in path.parts}


def test_a_run_that_waits_on_the_projects_old_langgraph_goes_on_after_each_upgrade(
    consoles, project, bench, work
):
    def use(version):
        (project / ".venv").unlink(missing_ok=True)
        (project / ".venv").symlink_to(environments.python_with(version).parents[1])

    def langgraph():
        return console.api("GET", "agents")["items"][0]["versions"]["langgraph"]

    use("1.0")
    before = files_in(project.joinpath(".venv").resolve())
    with consoles.in_folder(project, None) as console:
        run = console.start("payer", work)
        assert (run.card()["value"], langgraph()[:4]) == ("How much?", "1.0.")
        assert files_in(project.joinpath(".venv").resolve()) == before

        console.down()
        use("1.2")
        console.up()
        console.wait_until_ready()
        run.decide("respond", value=5)
        assert (run.card()["value"], langgraph()[:4]) == ("How much more?", "1.2.")

        console.down()
        console.config = ["--python", sys.executable]
        console.up()
        console.wait_until_ready()
        run.decide("respond", value=7)
        assert (run.ending(), langgraph()[:4]) == ("succeeded", "1.3.")
        assert run["output"]["said"][:3] == [5, 7, str(project / ".venv")]
        assert bench.read() == ["paid 5", "paid 7"]


def test_check_and_up_name_an_unsupported_version_with_its_range(project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    [packages] = project.glob(".venv/lib/python*/site-packages")
    (packages / "langgraph-0.6.11.dist-info").mkdir()
    (packages / "langgraph-0.6.11.dist-info/METADATA").write_text(
        "Name: langgraph\nVersion: 0.6.11"
    )
    for command in ("check", "up"):
        done = interlock(project, command)
        assert (done.returncode, "Traceback" in done.stderr) == (1, False)
        assert "langgraph is 0.6.11, and must be >=1.0.10rc1,<1.4" in done.stderr


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": "3.10.13"}, "Python 3.10.13, and agents need Python >=3.11"),
        ({"packages": {}}, "has no LangGraph"),
        ({"packages": {"langgraph": "1.4.0rc1"}}, "langgraph is 1.4.0rc1"),
        ({"packages": {"langgraph": "1.2.5", "psycopg": "3.1.9"}}, "psycopg is 3.1.9"),
    ],
)
def test_what_is_wrong_with_an_environment_is_named(project, change, words):
    ours = interpreters.choose(project / "langgraph.json", sys.executable)
    with pytest.raises(SetupError, match=words):
        supported.require(dataclasses.replace(ours, **change))


@pytest.mark.parametrize("given", ["nowhere/python", ".", "agent.py", "true"])
def test_something_that_is_no_python_is_refused(project, monkeypatch, given):
    monkeypatch.chdir(project)
    with pytest.raises(SetupError, match=r"--python \.venv/bin/python"):
        interpreters.choose(project / "langgraph.json", given)


def test_a_venv_without_langgraph_is_passed_over(project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    assert interpreters.choose(project / "langgraph.json", None).prefix == sys.prefix


def test_installing_beside_a_project_asks_for_the_same_ranges():
    document = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    asked = {each.name: each for each in map(Requirement, document["project"]["dependencies"])}
    for name, wanted in supported.LIBRARIES.items():
        assert asked[name].specifier == wanted


PINS = environments.PINS["1.2"].split()[:6]
PYPROJECT = '[project]\nname = "payer"\nversion = "1"\nrequires-python = ">=3.11"\n'


@pytest.mark.parametrize("lock", ["uv.lock", "poetry.lock", "requirements.txt", "langgraph.json"])
def test_the_images_command_installs_a_project_on_its_own_versions(project, lock):
    document = {"dependencies": ["."], "graphs": {"payer": "./agent.py:graph"}}
    loose = f'{PYPROJECT}dependencies = ["langgraph", "langchain"]\n'
    if lock == "uv.lock":
        (project / "pyproject.toml").write_text(loose)
        pinned = [word for pin in PINS for word in ("--upgrade-package", pin)]
        environments.run_uv("lock", "--project", project, "--python", sys.executable, *pinned)
    elif lock == "poetry.lock":
        (project / "pyproject.toml").write_text(loose)
        entry = '[[package]]\nname = "{}"\nversion = "{}"\n'
        (project / lock).write_text("".join(entry.format(*pin.split("==")) for pin in PINS))
    elif lock == "requirements.txt":
        (project / lock).write_text("\n".join(PINS))
    else:
        document["dependencies"] += PINS
    (project / "langgraph.json").write_text(json.dumps(document))

    done = interlock(project, "install", "environment", UV_PYTHON=sys.executable)
    assert done.returncode == 0, done.stderr
    done = interlock(project, "check", "--json", INTERLOCK_PYTHON="environment")
    [agent] = json.loads(done.stdout)["agents"]
    assert (agent["error"], agent["versions"]["langgraph"]) == ("", "1.2.5")
    assert "exists already" in interlock(project, "install", "environment").stderr
