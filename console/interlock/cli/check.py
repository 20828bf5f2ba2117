"""Loads a project's agents as a worker would, which needs no database, and says what it found."""

import dataclasses
import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator

import psycopg

from interlock.cli import upstreams
from interlock.cli.output import line, table, text
from interlock.conf import environment, project, traces, variables
from interlock.database.connections import Brief
from interlock.notifications.senders.sending import Sender
from interlock.policy import idle
from interlock.policy.model import Policy
from interlock.policy.rules import matches
from interlock.protocol import coverage
from interlock.protocol.agent_info import AgentInfo
from interlock.protocol.control import Catalogue, Setup
from interlock.protocol.errors import SetupError
from interlock.protocol.notices import Destination
from interlock.protocol.rules import Rule
from interlock.protocol.values import Json
from interlock.runtime.worker.warm_parent import WarmParent

_SHOWN = ("name", "description", "revision", "error", "tools", "versions")


def run(options: Namespace) -> int:
    found = project.read(project.find(options.config))
    policy = project.policy_of(found.path)
    prepared = environment.prepare(found.path, options.python)
    parent = WarmParent(
        Setup(config_path=str(found.path), command=prepared.command), prepared, sys.stderr
    )
    parent.close()
    loaded = _under(policy, parent.catalogue)
    failed = [agent.name for agent in loaded.agents if agent.error]
    servers = upstreams.check(policy, found.path.parent, prepared)
    more = upstreams.warnings(policy, servers, loaded.arguments)
    warnings = list(dict.fromkeys([*loaded.warnings, *more]))
    status = 1 if failed or any(server.has_failed for server in servers) else 0
    if options.json:
        shown = {"agents": [_as_json(agent) for agent in loaded.agents], "warnings": warnings}
        if servers:
            shown["mcp"] = [server.as_json() for server in servers]
        print(json.dumps(shown, indent=2))
        return status
    for agent in loaded.agents:
        print(text(agent.name), *(f"  {each}" for each in _lines(agent, policy)), "", sep="\n")
    for server in servers:
        print(*server.lines(), "", sep="\n")
    for warning in warnings:
        print(f"Warning: {text(warning)}")
    if not loaded.agents:
        ending = f"There are no graphs. {project.policy_path(found.path)} governs only services."
        print(*_rules(policy.rules), ending, sep="\n")
        return status
    python, langgraph = loaded.versions["python"], loaded.versions["langgraph"]
    print(f"They run on {prepared.python}: Python {python}, LangGraph {langgraph}")
    print(
        f"{len(loaded.agents) - len(failed)} of {len(loaded.agents)} agents load from {found.path}"
    )
    return status


def _under(policy: Policy, loaded: Catalogue) -> Catalogue:
    if loaded.handler_problem:
        raise SetupError(loaded.handler_problem)
    agents = [dataclasses.replace(a, tools=policy.applied_to(a.tools)) for a in loaded.agents]
    names = [agent.name for agent in agents]
    # Without graphs, every name in the file is a service's.
    unused = idle.warnings(policy, names, loaded.arguments, _services()) if names else []
    warnings = [*loaded.warnings, *unused, *_unusable(policy.destinations), *_without_traces()]
    return dataclasses.replace(loaded, agents=agents, warnings=warnings)


def _services() -> list[str]:
    """Those of the console that is running, if one is."""
    try:
        with Brief.connect(variables.database_url()) as database:
            rows = database.execute("SELECT name FROM interlock_agent WHERE is_service").fetchall()
    except psycopg.Error:
        return []
    return [name for (name,) in rows]


def _unusable(destinations: Iterable[Destination]) -> list[str]:
    """Only warnings, since `check` is often run where the secrets are not, such as in CI."""
    warnings = []
    for destination in destinations:
        try:
            Sender(destination)
        except SetupError as error:
            warnings.append(f"A worker would not start with these variables. {error}")
    return warnings


def _without_traces() -> list[str]:
    try:
        traces.are_asked_for()
    except SetupError as error:
        return [f"A worker would send no traces with these variables. {error}"]
    return []


def _as_json(agent: AgentInfo) -> Json:
    points = [] if agent.error else coverage.of(agent.outline)
    return {name: getattr(agent, name) for name in _SHOWN} | {"coverage": list(map(vars, points))}


def _lines(agent: AgentInfo, policy: Policy) -> list[str]:
    if agent.error:
        return text(f"Error: {agent.error}").splitlines()
    rows = [[tool["name"], _gate(tool), tool["kind"], _more(tool)] for tool in agent.tools]
    lines = table(["TOOL", "GATE", "EFFECT", ""], rows) if rows else ["Its graph has no tool node."]
    lines += _rules(rule for rule in policy.rules if matches(rule.agents, agent.name))
    if breakpoints := (agent.outline or {}).get("breakpoints"):
        lines.append(text(f"Breakpoints: {', '.join(breakpoints)}"))
    return lines + [line(f"{each.label}: {each.text}") for each in coverage.of(agent.outline)]


def _rules(rules: Iterable[Rule]) -> Iterator[str]:
    for rule in rules:
        when = f" when {rule.when}" if rule.when else ""
        yield line(f'Rule "{rule.name}": {", ".join(rule.tools)}{when}: {rule.words}')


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
