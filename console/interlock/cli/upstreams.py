"""For `interlock check`: asks each MCP server for its tools, as a worker would."""

import asyncio
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from interlock.cli.output import line, table
from interlock.conf.environment import Environment
from interlock.policy import idle
from interlock.policy.model import Policy
from interlock.protocol.states import EffectKind
from interlock.protocol.upstreams import Upstream
from interlock.protocol.values import MEGABYTE, Json

_GRACE_SECONDS = 1
_LONGEST_LIST = 50 * MEGABYTE


@dataclass(frozen=True)
class Checked:
    upstream: Upstream
    # Each has `name`, `kind` and `arguments`.
    tools: list[Json] = field(default_factory=list)
    problem: str = ""

    @property
    def has_failed(self) -> bool:
        """`check` is often run where the secrets and the network are not, such as in CI."""
        has_secrets = all(os.environ.get(name) for name in self.upstream.variables)
        return bool(self.problem and self.upstream.command and has_secrets)

    def as_json(self) -> Json:
        named = {"name": self.upstream.name, "services": self.upstream.services}
        return named | {"tools": self.tools, "error": self.problem}

    def lines(self) -> list[str]:
        heading = line(f"/mcp/{self.upstream.name}, for {', '.join(self.upstream.services)}")
        if self.problem:
            weight = "Error" if self.has_failed else "Not checked"
            return [heading, f"  {weight}: {line(self.problem)}"]
        rows = [[tool["name"], tool["kind"], _by_default(tool)] for tool in self.tools]
        return [heading, *(f"  {each}" for each in table(["TOOL", "EFFECT", "WITH NO RULE"], rows))]


def check(policy: Policy, folder: Path, environment: Environment) -> list[Checked]:
    if not policy.upstreams:
        return []
    # Late, since the MCP library is slow to import.
    from interlock.runtime.worker.upstreams.commands import Site
    from interlock.runtime.worker.upstreams.links import Link, Unreachable

    site = Site(
        folder=folder,
        environment=environment,
        grace_seconds=_GRACE_SECONDS,
        most_bytes=_LONGEST_LIST,
    )

    async def check_one(upstream: Upstream) -> Checked:
        link = Link(upstream, site)
        try:
            await link.open()
            tools = (await link.tools()).values()
            return Checked(upstream, [_row(policy, upstream, tool) for tool in tools])
        except Unreachable as why:
            return Checked(upstream, problem=f"The server is not available: {why}.")
        finally:
            await link.close()

    async def check_all() -> list[Checked]:
        return await asyncio.gather(*map(check_one, policy.upstreams.values()))

    return asyncio.run(check_all())


def warnings(policy: Policy, servers: Iterable[Checked], hosted: dict[str, set[str]]) -> list[str]:
    """`hosted` has the arguments of the graphs' tools, which may have the same names."""
    arguments = {name: set(names) for name, names in hosted.items()}
    for server in servers:
        for tool in server.tools:
            arguments.setdefault(tool["name"], set()).update(tool["arguments"])
    return idle.about_arguments(policy, arguments) if arguments != hosted else []


def _row(policy: Policy, upstream: Upstream, tool: Json) -> Json:
    hinted = EffectKind.READ_ONLY if upstream.takes_as_read_only(tool) else EffectKind.UNDECLARED
    return {
        "name": tool["name"],
        "kind": str(policy.for_tool(tool["name"]).get("effect", hinted)),
        "arguments": list(tool["inputSchema"].get("properties", {})),
    }


def _by_default(tool: Json) -> str:
    return "runs" if tool["kind"] == EffectKind.READ_ONLY else "is reviewed"
