"""Loads a project's agents as a worker would, with no database, and says what it found."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable

from interlock.cli.output import line, table, text
from interlock.conf import environment, project
from interlock.notifications.senders.sending import Sender
from interlock.policy.rules import matches
from interlock.protocol import coverage
from interlock.protocol.agent_info import AgentInfo
from interlock.protocol.control import Setup
from interlock.protocol.errors import SetupError
from interlock.protocol.notices import Destination
from interlock.protocol.values import Json
from interlock.runtime.worker.warm_parent import WarmParent

_SHOWN = ("name", "description", "revision", "error", "tools", "versions")


def run(options: Namespace) -> int:
    found = project.read(project.find(options.config))
    prepared = environment.prepare(found.path, options.python)
    parent = WarmParent(
        Setup(config_path=str(found.path), command=prepared.command), prepared, sys.stderr
    )
    parent.close()
    loaded = parent.catalogue
    loaded.warnings.extend(_unusable(found.policy.destinations))
    failed = [agent.name for agent in loaded.agents if agent.error]
    if options.json:
        agents = [_as_json(agent) for agent in loaded.agents]
        print(json.dumps({"agents": agents, "warnings": loaded.warnings}, indent=2))
        return 1 if failed else 0
    for agent in loaded.agents:
        print(text(agent.name), *(f"  {each}" for each in _lines(agent)), "", sep="\n")
    for warning in loaded.warnings:
        print(f"Warning: {text(warning)}")
    python, langgraph = loaded.versions["python"], loaded.versions["langgraph"]
    print(f"They run on {prepared.python}: Python {python}, LangGraph {langgraph}")
    print(
        f"{len(loaded.agents) - len(failed)} of {len(loaded.agents)} agents load from {found.path}"
    )
    return 1 if failed else 0


def _unusable(destinations: Iterable[Destination]) -> list[str]:
    """Only warnings, since `check` is often run where the secrets are not, such as in CI."""
    warnings = []
    for destination in destinations:
        try:
            Sender(destination)
        except SetupError as error:
            warnings.append(f"A worker would not start with these variables. {error}")
    return warnings


def _as_json(agent: AgentInfo) -> Json:
    points = [] if agent.error else coverage.of(agent.outline)
    return {name: getattr(agent, name) for name in _SHOWN} | {"coverage": list(map(vars, points))}


def _lines(agent: AgentInfo) -> list[str]:
    if agent.error:
        return text(f"Error: {agent.error}").splitlines()
    rows = [[tool["name"], _gate(tool), tool["kind"], _more(tool)] for tool in agent.tools]
    lines = table(["TOOL", "GATE", "EFFECT", ""], rows) if rows else ["Its graph has no tool node."]
    for rule in agent.rules:
        if matches(rule.agents, agent.name):
            when = f" when {rule.when}" if rule.when else ""
            lines.append(line(f'Rule "{rule.name}": {", ".join(rule.tools)}{when}: {rule.words}'))
    if breakpoints := (agent.outline or {}).get("breakpoints"):
        lines.append(text(f"Breakpoints: {', '.join(breakpoints)}"))
    return lines + [line(f"{each.label}: {each.text}") for each in coverage.of(agent.outline)]


def _gate(tool: Json) -> str:
    if not (gate := tool["gate"]):
        return "none"
    return "/".join(gate["allowed"]) + (" on a condition" if gate["conditional"] else "")


def _more(tool: Json) -> str:
    notes = [
        tool["timeout"] and f"timeout {tool['timeout']}",
        tool["reconciles"] and "reconciles",
        tool["compensates"] and "compensates",
        tool["masked"] and f"masks {' '.join(tool['masked'])}",
    ]
    return ", ".join(filter(None, notes))
