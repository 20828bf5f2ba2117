"""Shows what a draft `interlock.toml` would have made of past calls. It changes nothing."""

import json
from argparse import Namespace
from collections import Counter
from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from interlock.cli.output import line
from interlock.conf import project
from interlock.governance.rules import rulebooks
from interlock.governance.rules.draft_policy import Replayed, replay
from interlock.protocol import values
from interlock.protocol.errors import SetupError
from interlock.protocol.rules import Judgement, Then

_EXAMPLES = 5


def test(options: Namespace) -> None:
    if not Path(options.draft).is_file():
        raise SetupError(f"There is no file {options.draft}.")
    draft = project.read_policy(Path(options.draft)).rules
    since = timezone.now() - timedelta(days=options.days)
    total = 0
    matched: set[str] = set()
    counts: Counter[str] = Counter()
    shown: dict[str, list[Replayed]] = {}
    for call in replay(draft, since=since, agent=options.agent or ""):
        total += 1
        if call.now:
            matched |= {call.now.rule, *(terms.rule for terms in call.now.terms)}
        if call.changes:
            change = f"{call.tool}: {_words(call.was)} -> {_words(call.now)}"
            counts[change] += 1
            if options.json or counts[change] <= _EXAMPLES:
                shown.setdefault(change, []).append(call)
    idle = ", ".join(f'"{rule.name}"' for rule in draft if rule.name not in matched)
    warnings = [f"These rules decide none of the calls: {idle}."] if idle else []
    warnings += filter(None, (rulebooks.shortfall(r.terms) for r in draft if r.then == Then.REVIEW))
    if options.json:
        changes = [_as_json(call) for calls in shown.values() for call in calls]
        print(json.dumps({"calls": total, "changes": changes, "warnings": warnings}))
        return
    print(f"{counts.total()} of {total} calls in the last {options.days} days would change.")
    for change, count in counts.most_common():
        print(f"\n{count} x {line(change)}")
        for call in shown[change]:
            print(f"    run {call.run_id}  {line(call.args)}")
    for warning in warnings:
        print(f"\nWarning: {line(warning)}")


def _words(judgement: Judgement | None) -> str:
    return f'{judgement.words} ("{judgement.rule}")' if judgement else "no rule"


def _as_json(call: Replayed) -> values.Json:
    def verdict(found: Judgement | None) -> values.Json:
        return found and {"then": found.then, "rule": found.rule, "words": found.words}

    named = {name: getattr(call, name) for name in ("run_id", "agent", "tool", "args")}
    return values.plain(named | {"was": verdict(call.was), "now": verdict(call.now)})
