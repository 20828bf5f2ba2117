"""The MCP servers behind the gateway."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from interlock.protocol.errors import SetupError
from interlock.protocol.values import Json

# A secret is written as ${INTERLOCK_MCP_NAME}. Agents get no variable with this prefix.
SECRET_PREFIX = "INTERLOCK_MCP_"
SECRET = re.compile(rf"\$\{{({SECRET_PREFIX}[A-Z0-9_]+)\}}")


@dataclass(frozen=True, kw_only=True)
class Upstream:
    """An `[mcp.NAME]` entry. It has either a command or a URL."""

    name: str
    command: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    services: list[str] = field(default_factory=list)
    # Seconds. The TypeScript SDK gives up after 60.
    hold: float = 50
    trust_read_only_hint: bool = False

    @property
    def address(self) -> Json:
        """All that decides which server answers."""
        return [self.command, self.env, self.url, self.headers]

    @property
    def variables(self) -> list[str]:
        """The names of its secrets."""
        return SECRET.findall(" ".join([self.url, *self.env.values(), *self.headers.values()]))

    def takes_as_read_only(self, tool: Json) -> bool:
        return self.trust_read_only_hint and tool.get("annotations", {}).get("readOnlyHint") is True

    def filled(self, text: str, variables: Mapping[str, str]) -> str:
        """The text with each secret in place of its name."""
        for name in SECRET.findall(text):
            if not variables.get(name):
                raise SetupError(f"[mcp.{self.name}] needs the variable {name}, which is not set.")
        return SECRET.sub(lambda found: variables[found[1]], text)
