"""The console in its environment, and a project's agents in theirs."""

import dataclasses
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from interlock.conf import environment
from interlock.conf.environment import interpreters, overlay, supported
from interlock.conf.project import dependencies
from interlock.protocol.errors import SetupError
from tests.support import environments
from tests.support.console import clean_environment, free_port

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
def test_what_is_wrong_with_an_environment_is_named(change, words):
    ours = interpreters.describe(sys.executable)
    with pytest.raises(SetupError, match=words):
        supported.require(dataclasses.replace(ours, **change))


@pytest.mark.parametrize("given", ["nowhere/python", ".", "agent.py", "true"])
def test_something_that_is_no_python_is_refused(project, monkeypatch, given):
    monkeypatch.chdir(project)
    with pytest.raises(SetupError, match=r"--python \.venv/bin/python"):
        environment.prepare(project / "langgraph.json", given)


def test_a_venv_without_langgraph_is_passed_over(project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
    assert environment.prepare(project / "langgraph.json", None).python == sys.executable


def test_a_project_may_have_a_module_with_a_name_of_the_standard_library(project, monkeypatch):
    (project / "platform.py").touch()
    monkeypatch.chdir(project)
    assert interpreters.describe(sys.executable).prefix == sys.prefix


def test_tools_get_a_projects_python_that_also_has_interlock_but_never_interlocks_own(project):
    config = project / "langgraph.json"
    path = environment.prepare(config, sys.executable).variables["PATH"]
    assert path.startswith(f"{Path(sys.executable).parent}:")
    assert environment.prepare(config, None).variables == {}


@pytest.mark.parametrize("receipt", ["uv-receipt.toml", "pipx_metadata.json"])
def test_a_project_without_an_environment_is_told_to_make_one(project, monkeypatch, receipt):
    def read():
        return dependencies.read(project / "langgraph.json", {})

    (project / receipt).touch()
    monkeypatch.setattr(sys, "prefix", str(project))
    assert "venv .venv && .venv/bin/pip install" in read().how_to_install("langchain_openai")
    (project / "poetry.lock").touch()
    [warning] = read().warnings
    assert "not on those of poetry.lock. Run: poetry install, and give" in warning


@pytest.fixture
def overlay_for(tmp_path, monkeypatch):
    """Makes an overlay for the tests' own environment, as if its packages were others."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache of mine"))
    ours = interpreters.describe(sys.executable)

    def make(without=None, versions=()):
        packages = {name: version for name, version in ours.packages.items() if name != without}
        return overlay.folder_for(dataclasses.replace(ours, packages=packages | dict(versions)))

    return make


def test_an_overlay_fits_private_builds_and_packages_that_disagree(overlay_for):
    odd = {"langgraph-checkpoint": "4.4.2+acme", "uuid-utils": "0.0.1", "distro-info": "1.1build1"}
    folder = overlay_for(without="langgraph-checkpoint-postgres", versions=odd)
    [fetched] = folder.glob("last/*.dist-info")
    assert fetched.name.startswith("langgraph_checkpoint_postgres-")


def test_without_an_index_the_missing_packages_are_named_and_are_enough(overlay_for, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{free_port()}/simple")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with pytest.raises(SetupError, match=r"add these to the project: 'psutil>=6'$"):
        overlay_for(without="psutil")
    folder = overlay_for()
    assert [each for each in folder.parent.iterdir() if each.is_dir()] == [folder]


def test_libraries_that_do_not_work_together_are_named(overlay_for, tmp_path, monkeypatch):
    (tmp_path / "langchain.py").write_text("from langgraph.runtime import NotThereYet")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(SetupError, match=r"work together: .*NotThereYet.*\nIt has langchain 1\."):
        overlay_for()


def test_installing_beside_a_project_asks_for_the_same_ranges():
    document = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    asked = {each.name: each for each in map(Requirement, document["project"]["dependencies"])}
    for name, wanted in supported.LIBRARIES.items():
        assert asked[name].specifier == wanted


PINS = environments.PINS["1.2"].split()[:6]
PYPROJECT = '[project]\nname = "payer"\nversion = "1"\nrequires-python = ">=3.11,<4"\n'
NO_PACKAGE = f"""{PYPROJECT}dependencies = {json.dumps(PINS)}
[tool.poetry]
package-mode = false
[build-system]
requires = ["poetry-core"]
build-backend = "poetry.core.masonry.api"
"""


@pytest.mark.parametrize("lock", ["uv.lock", "poetry.lock", "requirements.txt", "langgraph.json"])
def test_the_images_command_installs_a_project_on_its_own_versions(project, lock, monkeypatch):
    document = {"dependencies": ["."], "graphs": {"payer": "./agent.py:graph"}}
    if lock == "uv.lock":
        loose = f'{PYPROJECT}dependencies = ["langgraph", "langchain"]\n'
        (project / "pyproject.toml").write_text(loose)
        pinned = [word for pin in PINS for word in ("--upgrade-package", pin)]
        environments.run_uv("lock", "--project", project, "--python", sys.executable, *pinned)
        # A folder that the lock does not cover.
        document["dependencies"].append("./more")
        (project / "more").mkdir()
        (project / "more/requirements.txt").write_text("six")
        (project / "agent.py").write_text(f"import six\n{AGENT}")
    elif lock == "poetry.lock":
        (project / "pyproject.toml").write_text(NO_PACKAGE)
        poetry = ["tool", "run", "--python", sys.executable, "poetry>=2.1,<3"]
        monkeypatch.setenv("POETRY_VIRTUALENVS_CREATE", "false")
        environments.run_uv(*poetry, "--directory", project, "lock")
        monkeypatch.undo()
    elif lock == "requirements.txt":
        (project / lock).write_text("\n".join([*PINS, "interlock-console @ file:///not/here"]))
    else:
        document["dependencies"] += PINS
    (project / "langgraph.json").write_text(json.dumps(document))

    done = interlock(project, "install", "environment", UV_PYTHON=sys.executable)
    assert done.returncode == 0, done.stderr
    done = interlock(project, "check", "--json", INTERLOCK_PYTHON="environment")
    [agent] = json.loads(done.stdout)["agents"]
    assert (agent["error"], agent["versions"]["langgraph"]) == ("", "1.2.5")
    assert "exists already" in interlock(project, "install", "environment").stderr


def test_an_install_that_failed_can_be_tried_again(project):
    (project / "requirements.txt").write_text("./not/here")
    for _ in range(2):
        assert "Could not install" in interlock(project, "install", "environment").stderr


def test_an_install_names_a_listed_folder_that_it_cannot_see(project):
    (project / "requirements.txt").write_text("./not/here")
    document = {"dependencies": [".", "../common"], "graphs": {"payer": "./agent.py:graph"}}
    (project / "langgraph.json").write_text(json.dumps(document))
    assert "common, which is not a folder" in interlock(project, "install", "environment").stderr
