import json
import subprocess
import sys

import pytest

from tests.support.console import PROJECT, clean_environment

GRAPH = """
from langgraph.graph import START, MessagesState, StateGraph
print("importing")
graph = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle")
"""


PAYING = """
from interlock import effect

@effect(kind="irreversible")
def pay(card):
    pass
"""


def check(folder, *flags, **variables):
    command = [sys.executable, "-Pm", "interlock", "check", *flags]
    return subprocess.run(
        command, cwd=folder, env=clean_environment(**variables), capture_output=True, text=True
    )


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check") / "mon projet"
    graphs = {
        "src_layout": "./src/shop/graph.py:graph",
        "by_module": "shop.graph:graph",
        "flat_package": "./flat/agent.py:graph",
        "windows_path": ".\\src\\shop\\graph.py:graph",
        "sibling_folder": "../common lib/common.py:graph",
        "syntax": "./typo.py:graph",
        "missing": "./needy.py:graph",
        "factory_missing": "./lazy.py:make",
        "factory_odd": "./lazy.py:odd",
        "javascript": "./agent.ts:graph",
        "no_graph": "./lazy.py:NUMBER",
    }
    document = {"dependencies": [".", "./flat", "../common lib"], "graphs": graphs}
    files = {
        "langgraph.json": json.dumps(document),
        "requirements.txt": "",
        "src/shop/__init__.py": "",
        "src/shop/parts.py": GRAPH,
        "src/shop/graph.py": "from shop.parts import graph",
        "flat/__init__.py": "",
        "flat/parts.py": GRAPH,
        "flat/agent.py": "from .parts import graph\nimport flat.parts",
        "../common lib/common.py": GRAPH,
        "typo.py": "\n\ndef graph(:",
        "needy.py": "\nimport not_installed_here",
        "lazy.py": "NUMBER = 1\ndef make(config): import not_installed_here\ndef odd(a, b): ...",
    }
    write(folder, files)
    done = check(folder, "--json")
    assert done.returncode == 1
    assert not (folder / ".interlock").exists()
    return {agent["name"]: agent["error"] for agent in json.loads(done.stdout)["agents"]}


@pytest.mark.parametrize(
    "name", ["src_layout", "by_module", "flat_package", "windows_path", "sibling_folder"]
)
def test_the_usual_layouts_load(errors, name):
    assert errors[name] == ""


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("syntax", ["SyntaxError", "typo.py, line 3"]),
        ("missing", ["'not_installed_here'", "needy.py, line 2", "pip install -r", "requirements"]),
        ("factory_missing", ["'not_installed_here'", "lazy.py, line 2"]),
        ("factory_odd", ["needs the argument 'b'"]),
        ("javascript", ["only Python"]),
        ("no_graph", ["Name a LangGraph graph"]),
    ],
)
def test_a_problem_is_named_with_its_place_and_its_remedy(errors, name, words):
    assert [each for each in words if each not in errors[name]] == []


def test_it_prints_gates_and_effect_classes_down_into_subagents(tmp_path):
    graphs = {"boss": f"{PROJECT}/kit_agents.py:manager", "pay": "kit_journal:journal_gated"}
    document = {"dependencies": [str(PROJECT)], "graphs": graphs, "ui": {"a": "b"}}
    write(tmp_path, {"langgraph.json": json.dumps(document)})
    done = check(tmp_path)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert lines[2:4] == [
        "hand_over none undeclared",
        "transfer approve/edit/reject on a condition undeclared",
    ]
    assert "wire approve/edit/reject/respond irreversible compensates" in lines
    assert lines[-3].startswith('Warning: langgraph.json: "ui" is not supported')


def write_three_agents(folder, source, files=(), **fields):
    document = {"dependencies": ["."], "graphs": dict.fromkeys("abc", "./agent.py:graph"), **fields}
    write(folder, {"langgraph.json": json.dumps(document), "agent.py": source, **dict(files)})


def test_loading_searches_memory_once_however_many_agents_there_are(tmp_path):
    counting = """
import gc, os
search, loader = gc.get_objects, os.getpid()

def counted():
    # The check of the patches comes after loading, in a process of its own.
    if os.getpid() == loader:
        print("searched")
    return search()

gc.get_objects = counted
"""
    write_three_agents(tmp_path, GRAPH + PAYING + counting)
    done = check(tmp_path)
    assert (done.returncode, done.stderr.count("searched")) == (0, 1), done.stdout


def test_a_mask_that_names_no_parameter_of_a_function_is_a_warning(tmp_path):
    policy = '[tools.pay]\nmask = ["card", "crad"]'
    write_three_agents(tmp_path, GRAPH + PAYING, {"interlock.toml": policy})
    [warning] = json.loads(check(tmp_path, "--json").stdout)["warnings"]
    assert "masks 'crad', which is not an argument. Did you mean 'card'?" in warning


def test_a_variable_that_the_locale_cannot_hold_is_named(tmp_path):
    write_three_agents(tmp_path, GRAPH, env={"CITY": "Zürich"})
    done = check(tmp_path, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "'CITY' has characters that this locale lacks" in done.stderr
