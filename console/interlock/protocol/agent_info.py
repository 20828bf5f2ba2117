"""What a worker finds in the code of one agent. Each field is a column of the `Agent` table."""

from dataclasses import dataclass, field

from interlock.protocol.values import Json


@dataclass(frozen=True, kw_only=True)
class AgentInfo:
    name: str
    description: str = ""
    revision: str = ""
    error: str = ""
    tools: list[Json] = field(default_factory=list)
    compensable: list[str] = field(default_factory=list)
    outline: Json = None
    takes_messages: bool = False
    examples: list[str] = field(default_factory=list)
    notice: str = ""
    # JSON Schemas under "input", "output", "state" and "context", where the graph has them.
    # Also "subgraphs", with the same by namespace, and "drawings", one for each depth of them.
    # "checked" names the schemas whose required keys a run cannot do without.
    schemas: Json = field(default_factory=dict)
    # Of the libraries that it runs on, by package name.
    versions: dict[str, str] = field(default_factory=dict)
