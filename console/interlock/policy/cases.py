"""Written cases: calls, each with the verdict that a policy should give it."""

import tomllib
from dataclasses import dataclass
from typing import Any

from interlock.policy import limits, rules, tables
from interlock.policy.conditions import Facts
from interlock.policy.model import Policy
from interlock.policy.tables import Mistake, Settings
from interlock.protocol import facts
from interlock.protocol.errors import SetupError
from interlock.protocol.rules import BY_DEFAULT, Judgement, Then
from interlock.protocol.states import EffectKind

_NO_RULE = "none"
_VERDICTS = [*(then.value for then in Then), _NO_RULE]


@dataclass(frozen=True)
class Case:
    name: str
    facts: Facts
    expect: str


@dataclass(frozen=True)
class Outcome:
    case: Case
    judgement: Judgement | None

    @property
    def verdict(self) -> str:
        return self.judgement.then.value if self.judgement else _NO_RULE

    @property
    def has_passed(self) -> bool:
        return self.verdict == self.case.expect


def parse(text: str, source: str, agent: str) -> list[Case]:
    """`agent` is for the cases that name none."""
    try:
        listed = tables.table(tomllib.loads(text), (), ["cases"]).get("cases", [])
        if not isinstance(listed, list):
            raise Mistake(("cases",), "Write [[cases]], with two brackets, above each entry.")
        found = [_case(index, given, agent) for index, given in enumerate(listed)]
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{source} is not valid TOML: {error}.") from None
    except Mistake as mistake:
        raise SetupError(f"{source}, {mistake.words(text)}") from None
    if not found:
        raise SetupError(f"{source} has no [[cases]], so it would test nothing.")
    return found


def run(policy: Policy, case: Case) -> Outcome:
    """Each case stands alone, so it finds every limit unused."""
    owners = dict.fromkeys(limits.SCOPES, "")
    found = rules.judge_in_memory(policy.rules, case.facts, owners, limits.Tally(), 0)
    return Outcome(case, found or _by_default(policy, case.facts))


def _by_default(policy: Policy, call: Facts) -> Judgement | None:
    # A pattern such as [agents."*"] may cover hosted agents too, so only a name counts.
    is_service = call.agent in policy.declared_services
    only_reads = policy.for_tool(call.tool).get("effect") == EffectKind.READ_ONLY
    return BY_DEFAULT if is_service and not only_reads else None


def _case(index: int, given: Any, agent: str) -> Case:
    found = tables.settings(given, ("cases", index), _KEYS)
    if missing := [key for key in ("tool", "expect") if key not in found]:
        raise Mistake(("cases", index), f"It needs a {missing[0]!r}.")
    requester = found.get("requester", {})
    return Case(
        name=found.get("name", f"case {index + 1}"),
        expect=found["expect"],
        facts=Facts(
            args=found.get("args", {}),
            tool=found["tool"],
            agent=found.get("agent", agent),
            requester=requester.get("name", ""),
            roles=requester.get("roles", []),
            groups=requester.get("groups", []),
        ),
    )


def _args(given: Any) -> Settings:
    if not isinstance(given, dict):
        raise ValueError("Write a table, such as { amount = 5 }.")
    found: Settings = facts.of(given)
    return found


def _expect(given: Any) -> str:
    if given not in _VERDICTS:
        raise ValueError(f"{given!r} is no verdict. {tables.suggestion(given, _VERDICTS)}")
    return str(given)


def _names(given: Any) -> list[str]:
    return [] if given == [] else tables.patterns(given)


def _requester(given: Any) -> Settings:
    if not isinstance(given, dict):
        return {"name": tables.words(given)}
    return tables.inline(given, {"name": tables.words, "roles": _names, "groups": _names})


_KEYS: tables.Readers = {
    "name": tables.words,
    "tool": tables.words,
    "args": _args,
    "expect": _expect,
    "agent": tables.words,
    "requester": _requester,
}
