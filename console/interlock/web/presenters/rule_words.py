"""A rule as a sentence."""

from dataclasses import dataclass

from django.utils.text import get_text_list

from interlock.governance.rules.overview import Matches
from interlock.protocol.limits import number
from interlock.protocol.rules import Rule, Then

_VERBS = {Then.ALLOW: "Allow", Then.DENY: "Deny", Then.REVIEW: "Ask people about"}


@dataclass(frozen=True)
class RuleRow:
    matches: Matches

    @property
    def rule(self) -> Rule:
        return self.matches.rule

    @property
    def subject(self) -> str:
        """It stops where the condition would come."""
        rule = self.rule
        by = "" if rule.agents == ["*"] else f", made by {_names(rule.agents, 'agent')},"
        words = f"{_VERBS[rule.then]} calls of {_names(rule.tools, 'tool')}{by}"
        return words if rule.when else words.removesuffix(",")

    @property
    def terms(self) -> str:
        rule = self.rule
        if rule.limit:
            return f"Up to {rule.limit.words}. Past that, people are asked."
        return f"It needs {rule.terms.words}." if rule.then == Then.REVIEW else ""

    @property
    def usage(self) -> str:
        fullest, limit = self.matches.fullest, self.rule.limit
        if fullest is None or limit is None:
            return ""
        return f"The most that one {limit.by.removeprefix('args.')} has used is {number(fullest)}"


def _names(patterns: list[str], kind: str) -> str:
    def name(pattern: str) -> str:
        if pattern == "*":
            return f"any {kind}"
        return f"any {kind} like {pattern}" if set(pattern) & set("*?[") else pattern

    return str(get_text_list([name(pattern) for pattern in patterns], "or"))
