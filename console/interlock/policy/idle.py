"""Warnings about entries of `interlock.toml` that name what is not there."""

import dataclasses
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from interlock.policy import conditions
from interlock.policy.model import Policy
from interlock.policy.rules import COMPENSATE, matches
from interlock.policy.tables import suggestion
from interlock.protocol.rules import Rule

_NO_EFFECT = ", so it has no effect."
_UNGUARDED = ". If a model proposes such a call and the rule denies or holds it, the run stops."


def warnings(
    policy: Policy,
    agents: list[str],
    arguments: dict[str, set[str]],
    services: Sequence[str] = (),
) -> list[str]:
    """`arguments` has the argument names of each tool of the hosted `agents`.

    Nobody knows which tools a service will call, so what may be meant for one is left alone.
    """
    services = [*services, *policy.declared_services]
    if not (agents or services):
        return []
    hosted = _for_hosted(policy, agents, services, sorted(arguments)) if services else policy
    found = [*_tools(hosted, sorted(arguments)), *_agents(policy, [*agents, *services])]
    found += [*_arguments(hosted, arguments), *_presence_tests(hosted, arguments)]
    found += _destinations(policy, [*agents, *services])
    return [f"interlock.toml: {warning}" for warning in found]


def about_arguments(policy: Policy, arguments: dict[str, set[str]]) -> list[str]:
    """Only about the tools that `arguments` has, such as those of the MCP servers."""
    return [f"interlock.toml: {warning}" for warning in _arguments(policy, arguments)]


def _for_hosted(policy: Policy, agents: list[str], services: list[str], tools: list[str]) -> Policy:
    """The entries that are clearly about a hosted agent's tools."""

    def is_hosted(rule: Rule) -> bool:
        if not any(matches(rule.agents, name) for name in services):
            return True
        return any(matches(rule.agents, name) for name in agents) and {*rule.tools} <= {*tools}

    return dataclasses.replace(
        policy,
        tools={name: settings for name, settings in policy.tools.items() if name in tools},
        rules=[rule for rule in policy.rules if is_hosted(rule)],
    )


def _tools(policy: Policy, tools: list[str]) -> Iterator[str]:
    named = [(f"[tools.{pattern}]", pattern, _NO_EFFECT) for pattern in policy.tools]
    for rule in policy.rules:
        # A model may still propose such a call, for a hand-written node to carry out.
        named += [(f'{each!r} in the rule "{rule.name}"', each, _UNGUARDED) for each in rule.tools]
    for place, pattern, effect in named:
        if not any(matches([pattern.removeprefix(COMPENSATE)], name) for name in tools):
            yield f"{place} matches no tool{effect} {suggestion(pattern, tools)}"


def _agents(policy: Policy, agents: list[str]) -> Iterator[str]:
    named = [(f"[agents.{pattern}]", pattern) for pattern in policy.agent_budgets]
    for rule in policy.rules:
        named += [(f'{each!r} in the rule "{rule.name}"', each) for each in rule.agents]
    for place, pattern in named:
        if not any(matches([pattern], name) for name in agents):
            yield f"{place} matches no agent{_NO_EFFECT} {suggestion(pattern, agents)}"


def _destinations(policy: Policy, agents: list[str]) -> Iterator[str]:
    for each in policy.destinations:
        for pattern in each.agents:
            if not any(matches([pattern], name) for name in agents):
                yield f'notify["{each.name}"]: no agent is {pattern!r}.'


def _arguments(policy: Policy, arguments: dict[str, set[str]]) -> Iterator[str]:
    """A misspelt mask would show the very value that it was meant to hide."""
    used = [
        (f"[tools.{pattern}] masks", [pattern], paths) for pattern, paths in policy.masks.items()
    ] + [
        (f'the rule "{rule.name}" reads', rule.tools, sorted(_read_by(rule)))
        for rule in policy.rules
    ]
    for place, patterns, paths in used:
        tools = [name for name in arguments if any(fnmatchcase(name, each) for each in patterns)]
        known = sorted({argument for name in tools for argument in arguments[name]})
        for path in paths:
            if known and path.partition(".")[0] not in known:
                yield f"{place} {path!r}, which is not an argument. {suggestion(path, known)}"


def _read_by(rule: Rule) -> set[str]:
    limited = [rule.limit.sum, rule.limit.by.partition("args.")[2]] if rule.limit else []
    return conditions.arguments_in(rule.when) | set(filter(None, limited))


def _presence_tests(policy: Policy, arguments: dict[str, set[str]]) -> Iterator[str]:
    for rule in policy.rules:
        known = [names for tool, names in arguments.items() if matches(rule.tools, tool)]
        for name in sorted(conditions.presence_tests_in(rule.when)):
            if known and all(name in names for names in known):
                yield (
                    f'in the rule "{rule.name}", has(args.{name}) is also true for a default. '
                    f'Compare the value, as in args.{name} != null or args.{name} != "".'
                )
