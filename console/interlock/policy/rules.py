"""Reads the `[[rules]]`, and finds what they say about a call."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from interlock.policy import conditions, limits, tables
from interlock.policy.conditions import Facts
from interlock.policy.tables import Mistake, Settings
from interlock.protocol import values
from interlock.protocol.rules import Judgement, Rule, Terms, Then, stricter

COMPENSATE = "compensate:"


def read(value: Any) -> list[Rule]:
    found = tables.entries(value, "rules", _CALLS | _TERMS, required=("tool", "then"))
    return [_rule(index, given) for index, given in enumerate(found)]


def digest(rules: Sequence[Rule]) -> str:
    """Empty if there are none. Comments and layout do not change it."""
    return values.digest(values.plain(rules))[:16] if rules else ""


def matches(patterns: Iterable[str], name: str) -> bool:
    return any(pattern == name or fnmatchcase(name, pattern) for pattern in patterns)


def about(rules: Iterable[Rule], agent: str, tool: str) -> list[Rule]:
    """Undoing a call also meets the rules of the call itself."""
    names = {tool, tool.removeprefix(COMPENSATE)}
    return [
        rule
        for rule in rules
        if matches(rule.agents, agent) and any(matches(rule.tools, name) for name in names)
    ]


def judge(
    rules: Sequence[Rule], facts: Facts, spent: Mapping[str, str] | None = None
) -> Judgement | None:
    """`spent` names the rules whose limit has no room for this call, each with the reason."""
    undone = dataclasses.replace(facts, tool=facts.tool.removeprefix(COMPENSATE))
    own = _first(rules, facts, spent or {})
    return stricter(own, _first(rules, undone, {}) if undone != facts else None)


def judge_in_memory(
    rules: Sequence[Rule], facts: Facts, owners: dict[str, str], tally: limits.Tally, moment: float
) -> Judgement | None:
    """As `judge`, with the limits that `tally` keeps."""
    judgement = judge(rules, facts)
    rule = limiting(rules, judgement, facts.tool)
    if not (rule and rule.limit):
        return judgement
    try:
        why = tally.take(
            rule.limit, limits.use_of(rule.name, rule.limit, facts.args, owners), moment
        )
    except limits.Uncountable as error:
        why = str(error)
    return (
        judge(rules, facts, {rule.name: rule.limit.refusal(rule.name, why)}) if why else judgement
    )


def limiting(rules: Iterable[Rule], judgement: Judgement | None, tool: str) -> Rule | None:
    """The rule that allows a call only within a limit. Undoing a call uses none of that call's."""
    if judgement is None or judgement.then != Then.ALLOW:
        return None
    named = (rule for rule in rules if rule.name == judgement.rule)
    return next((rule for rule in named if rule.limit and matches(rule.tools, tool)), None)


def _first(rules: Iterable[Rule], facts: Facts, spent: Mapping[str, str]) -> Judgement | None:
    """Nobody knows whether a rule whose condition fails matches. So the call goes to a review that
    would do for that rule, and for those that would apply in its place. So does a call that its
    rule's limit has no room for."""
    unsure: list[Rule] = []
    matching: list[Rule] = []
    errors, excesses = [], []
    for rule in rules:
        if not (matches(rule.agents, facts.agent) and matches(rule.tools, facts.tool)):
            continue
        try:
            if rule.when and not conditions.holds(rule.when, facts):
                continue
        except conditions.Unanswerable as error:
            unsure.append(rule)
            errors.append(f'The condition of the rule "{rule.name}" failed: {error}.')
            continue
        if rule.name in spent:
            unsure.append(rule)
            excesses.append(spent[rule.name])
            continue
        if not matching and all(each.then == rule.then == Then.DENY for each in unsure):
            terms = [rule.terms] if rule.then == Then.REVIEW else []
            return Judgement(then=rule.then, rule=rule.name, terms=terms)
        matching.append(rule)
        if rule.then != Then.DENY:
            break
    if not unsure:
        return None
    terms = [rule.terms for rule in (*unsure, *matching) if rule.then == Then.REVIEW]
    if matching and matching[0].then == Then.DENY:
        (errors or excesses).append(f'Otherwise the rule "{matching[0].name}" would deny it.')
        terms = [
            dataclasses.replace(each, allow_requester=False)
            for each in terms or [matching[0].terms]
        ]
    return Judgement(
        then=Then.REVIEW,
        rule=unsure[0].name,
        terms=terms or [unsure[0].terms],
        error=" ".join(errors),
        over_limit=" ".join(excesses),
    )


def _rule(index: int, given: Settings) -> Rule:
    def refuse(key: str, problem: str) -> Mistake:
        return Mistake(("rules", index, key), problem)

    asked = {key: given[key] for key in _TERMS if key in given}
    terms = Terms(rule=given["name"], **asked)
    if asked and given["then"] != Then.REVIEW:
        raise refuse(next(iter(asked)), 'This goes only with then = "review".')
    if "limit" in given and given["then"] != Then.ALLOW:
        raise refuse("limit", 'This goes only with then = "allow".')
    for key, needs in (
        ("escalate_after", "escalate_to"),
        ("escalate_to", "escalate_after"),
        ("escalate_to", "group"),
    ):
        if key in asked and needs not in asked:
            raise refuse(key, f"This needs {needs} too.")
    if terms.expires_after and (terms.escalate_after or 0) >= terms.expires_after:
        raise refuse("escalate_after", "The review would have expired by then.")
    return Rule(
        name=given["name"],
        tools=given["tool"],
        agents=given.get("agent", ["*"]),
        when=given.get("when", ""),
        then=given["then"],
        terms=terms,
        limit=given.get("limit"),
    )


def _then(given: Any) -> Then:
    names = [each.value for each in Then]
    if given not in names:
        raise ValueError(f"{given!r} is no verdict. {tables.suggestion(given, names)}")
    return Then(given)


def _approvals(given: Any) -> int:
    if type(given) is not int or given < 1:
        raise ValueError('It must be a whole number, 1 or more. For none, write then = "allow".')
    return given


_CALLS: tables.Readers = {
    "tool": tables.patterns,
    "agent": tables.patterns,
    "when": conditions.checked,
    "then": _then,
    "limit": limits.read,
}
_TERMS: tables.Readers = {
    "approvals": _approvals,
    "group": tables.words,
    "allow_requester": tables.switch,
    "require_reason": tables.switch,
    "allow_grants": tables.switch,
    "expires_after": tables.wait,
    "escalate_after": tables.wait,
    "escalate_to": tables.words,
}
