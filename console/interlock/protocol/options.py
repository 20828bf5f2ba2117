"""The `config` and `context` that a caller may give a run."""

from dataclasses import dataclass, field

from interlock.protocol import values
from interlock.protocol.errors import Invalid
from interlock.protocol.values import Json

_TYPES: dict[str, tuple[type, str]] = {
    "configurable": (dict, "an object"),
    "metadata": (dict, "an object"),
    "tags": (list, "a list of texts"),
    "recursion_limit": (int, "a whole number, 1 or more"),
    "max_concurrency": (int, "a whole number, 1 or more"),
    "run_name": (str, "text"),
}
# With these a caller could choose a checkpoint, answer an interrupt or pose as someone else.
_RESERVED = ("thread_id", "run_id", "graph_id", "assistant_id")
_RESERVED_STARTS = ("__", "checkpoint_", "langgraph_", "interlock_", "lc_")


def is_reserved(name: str) -> bool:
    return name in _RESERVED or name.startswith(_RESERVED_STARTS)


@dataclass(frozen=True)
class Options:
    config: dict[str, Json] = field(default_factory=dict)
    context: dict[str, Json] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Json]:
        """Graphs read theirs from either place, so each place gets both."""
        return {**self.config.get("configurable", {}), **self.context}

    def check(self) -> None:
        problems = {}
        for name, given in self.config.items():
            kind, words = _TYPES.get(name, (None, ""))
            if kind is None:
                problems[f"config.{name}"] = (
                    f"There is no such key. Choose from: {', '.join(_TYPES)}."
                )
            elif type(given) is not kind or not _fits(given):
                problems[f"config.{name}"] = f"This must be {words}."
            elif isinstance(given, dict):
                for key in filter(is_reserved, given):
                    problems[f"config.{name}.{key}"] = "This name is reserved. Leave it out."
        for name in ("config", "context"):
            try:
                values.check(getattr(self, name), allow_nul=False)
            except Invalid as error:
                problems[name] = error.message
        if problems:
            raise Invalid.at(problems)


def _fits(given: Json) -> bool:
    if isinstance(given, list):
        return all(isinstance(tag, str) for tag in given)
    return not isinstance(given, int) or given >= 1
