import asyncio
import subprocess
import sys
from datetime import timedelta

import pytest
from deepagents.middleware import FilesystemMiddleware
from langchain_core.tools import tool

import interlock
from interlock import effect, idempotency_key
from interlock.policy import reading
from interlock.runtime.langgraph.guard import arguments
from interlock.runtime.langgraph.loading.declared import Declarations, in_code
from interlock.sdk.decorator import Invocation


def test_the_public_api_is_small_and_loads_no_framework():
    loaded = (
        "import interlock, sys; print({'django', 'langchain_core', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", loaded], text=True) == "set()\n"
    assert sorted(interlock.__all__) == [
        "DidNotHappen",
        "EffectCall",
        "Happened",
        "OutcomeUnknown",
        "effect",
        "idempotency_key",
    ]


def add(a: int, b: int = 2) -> int:
    """Add."""
    return a + b


def test_outside_interlock_decorated_code_runs_as_usual():
    @effect(kind="irreversible")
    async def later():
        return idempotency_key()

    declare = effect(kind="idempotent", timeout=timedelta(minutes=1))
    assert (declare(add)(1), asyncio.run(later())) == (3, None)
    for made in (tool(declare(add)), declare(tool(add))):
        assert (made.invoke({"a": 1}), made.args) == (3, tool(add).args)
        found = Declarations().of_tool(made)
        assert (found.kind, found.timeout) == ("idempotent", 60)


def test_effect_needs_no_brackets():
    for made in (tool(effect(add)), effect(tool(add))):
        assert made.invoke({"a": 1}) == 3
        assert in_code(made).kind == "undeclared"


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: effect(kind="readonly"), "Choose from: irreversible"),
        (lambda: effect(timeout="soon"), "not a duration"),
        (lambda: effect(timeout=0), "not a duration"),
        (lambda: effect(reconcile=lambda: None), "one argument"),
        (lambda: effect(compensate="undo"), "one argument"),
        (lambda: effect()(lambda: (yield)), "generator"),
        (lambda: effect("read_only"), "function or a LangChain tool"),
        (lambda: effect()(5), "function or a LangChain tool"),
    ],
)
def test_a_mistake_is_reported_where_it_is_written(declare, words):
    with pytest.raises((TypeError, ValueError), match=words):
        declare()


def test_the_policy_file_overrides_code_key_by_key():
    policy = reading.parse('[tools."a*"]\ntimeout = "2s"', "interlock.toml")
    found = Declarations(policy).of_tool(tool(effect(kind="irreversible", timeout=9)(add)))
    assert (found.kind, found.timeout) == ("irreversible", 2)


def test_well_known_readers_are_read_only():
    kinds = {t.name: Declarations().of_tool(t).kind for t in FilesystemMiddleware().tools}
    assert {name for name in kinds if kinds[name] == "read_only"} == {
        "ls",
        "read_file",
        "glob",
        "grep",
    }
    assert Declarations().of_tool(tool("read_file")(add)).kind == "undeclared"
    hinted = tool(add)
    hinted.metadata = {"mcp": {"tool": {"annotations": {"read_only_hint": True}}}}
    assert Declarations().of_tool(hinted).kind == "read_only"


def test_calls_with_objects_that_cannot_be_compared_are_never_identical():
    def described(*args):
        return arguments.of_function(Invocation(add, None, args, {}))

    assert described(1) == described(1.0, 2)
    (args, *_, one), (*_, other) = described(object()), described(object())
    assert (args, one == other) == ({"a": "<object>", "b": 2}, False)
