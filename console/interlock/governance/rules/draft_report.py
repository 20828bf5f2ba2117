"""What a draft would have changed, summed up for the command line and the Rules page."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from interlock.governance.rules import rulebooks
from interlock.governance.rules.draft_policy import Replayed
from interlock.protocol.rules import DEFAULT_RULE, Judgement, Rule, Then


@dataclass(frozen=True)
class Change:
    tool: str
    was: str
    now: str
    count: int
    examples: list[Replayed]


@dataclass(frozen=True)
class Report:
    calls: int
    # The commonest first.
    changes: list[Change]
    warnings: list[str]

    @property
    def changed(self) -> int:
        return sum(change.count for change in self.changes)


def of(draft: list[Rule], calls: Iterable[Replayed], *, examples: int | None) -> Report:
    """It keeps this many `examples` of each change, or all of them."""
    total = untried = 0
    matched: set[str] = set()
    counts: Counter[tuple[str, str, str]] = Counter()
    shown: dict[tuple[str, str, str], list[Replayed]] = {}
    for call in calls:
        if call.needs_secrets:
            untried += 1
            continue
        total += 1
        if call.now:
            matched |= {call.now.rule, *(terms.rule for terms in call.now.terms)}
        if call.changes:
            change = call.tool, _words(call.was), _words(call.now)
            counts[change] += 1
            if examples is None or counts[change] <= examples:
                shown.setdefault(change, []).append(call)
    idle = ", ".join(f'"{rule.name}"' for rule in draft if rule.name not in matched)
    warnings = [f"These rules decide none of the calls: {idle}."] if idle else []
    if untried:
        more = f"{untried:,} more call{'s' * (untried > 1)}"
        warnings.append(
            f"The draft reads masked values in {more}. Only `interlock policy test` tries those."
        )
    warnings += filter(None, (rulebooks.shortfall(r.terms) for r in draft if r.then == Then.REVIEW))
    changes = [Change(*change, count, shown[change]) for change, count in counts.most_common()]
    return Report(total, changes, warnings)


def _words(judgement: Judgement | None) -> str:
    if judgement and judgement.rule == DEFAULT_RULE:
        return "no rule, so reviewed by default"
    return f'{judgement.words} ("{judgement.rule}")' if judgement else "no rule"
