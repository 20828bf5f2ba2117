"""What is declared about a tool: by `interlock.toml`, else by `@effect`, else by its origin."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.tools import BaseTool

from interlock.policy.model import Policy
from interlock.protocol.states import EffectKind
from interlock.sdk.declarations import Declaration
from interlock.sdk.decorator import MARK

NOTHING = Declaration()
_DEEPAGENTS_READERS = ("ls", "read_file", "glob", "grep")


@dataclass
class Declarations:
    """`handlers` are the functions that the policy names, already imported. An executor replaces
    both whenever its worker sends another policy."""

    policy: Policy = field(default_factory=Policy)
    handlers: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    def of_tool(self, tool: BaseTool) -> Declaration:
        found = in_code(tool) or NOTHING
        if found.kind == EffectKind.UNDECLARED and _is_known_reader(tool):
            found = dataclasses.replace(found, kind=EffectKind.READ_ONLY)
        return self.of(tool.name, found)

    def of(self, name: str, in_code: Declaration) -> Declaration:
        settings = self.policy.for_tool(name)
        return Declaration(
            kind=settings.get("effect", in_code.kind),
            timeout=settings.get("timeout", in_code.timeout),
            reconcile=self.handlers.get(settings.get("reconcile", ""), in_code.reconcile),
            compensate=self.handlers.get(settings.get("compensate", ""), in_code.compensate),
            preview=self.handlers.get(settings.get("preview", ""), in_code.preview),
        )


def in_code(tool: BaseTool) -> Declaration | None:
    return next(iter(marks(tool)), None)


def marks(tool: BaseTool) -> list[Declaration]:
    """`@effect` may be on the tool, or on any function that is its body."""
    found = [getattr(place, MARK, None) for place in (tool, *_bodies(tool))]
    return [mark for mark in found if isinstance(mark, Declaration)]


def _bodies(tool: BaseTool) -> list[Any]:
    return [getattr(tool, name, None) for name in ("func", "coroutine", "_run", "_arun")]


def _is_known_reader(tool: BaseTool) -> bool:
    match tool.metadata:
        # langchain.mcp's form, and then langchain-mcp-adapters'.
        case {"mcp": {"tool": {"annotations": {"read_only_hint": True} | {"readOnlyHint": True}}}}:
            return True
        case {"readOnlyHint": True}:
            return True
    modules = (getattr(body, "__module__", None) or "" for body in _bodies(tool))
    return tool.name in _DEEPAGENTS_READERS and any(m.startswith("deepagents.") for m in modules)
