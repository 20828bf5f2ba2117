"""Warnings about entries of `interlock.toml` that name what is not there."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from interlock.policy import conditions
from interlock.policy.model import Policy
from interlock.policy.rules import COMPENSATE, matches
from interlock.policy.tables import suggestion
from interlock.protocol.rules import Rule

_NO_EFFECT = ", so it has no effect."
_UNGUARDED = ". If a model proposes such a call and the rule denies or holds it, the run stops."


def warnings(policy: Policy, agents: list[str], arguments: dict[str, set[str]]) -> list[str]:
    """`arguments` has the argument names of each tool."""
    found = [*_names(policy, agents, sorted(arguments)), *_arguments(policy, arguments)]
    found += _presence_tests(policy, arguments)
    found += _destinations(policy, agents)
    return [f"interlock.toml: {warning}" for warning in found]


def _names(policy: Policy, agents: list[str], tools: list[str]) -> Iterator[str]:
    named = [(f"[tools.{pattern}]", "tool", pattern) for pattern in policy.tools]
    named += [(f"[agents.{pattern}]", "agent", pattern) for pattern in policy.agent_budgets]
    for rule in policy.rules:
        for what, patterns in ("tool", rule.tools), ("agent", rule.agents):
            named += [(f'{each!r} in the rule "{rule.name}"', what, each) for each in patterns]
    for place, what, pattern in named:
        known = tools if what == "tool" else agents
        if not any(matches([pattern.removeprefix(COMPENSATE)], name) for name in known):
            # A model may still propose such a call, for a hand-written node to carry out.
            effect = _UNGUARDED if what == "tool" and not place.startswith("[") else _NO_EFFECT
            yield f"{place} matches no {what}{effect} {suggestion(pattern, known)}"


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
