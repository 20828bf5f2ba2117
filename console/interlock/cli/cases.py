"""Tests a policy against written cases. It needs no database."""

import json
from argparse import Namespace
from pathlib import Path

from interlock.cli.output import line
from interlock.conf import project
from interlock.conf.project import files
from interlock.policy import cases
from interlock.protocol.values import Json


def test(options: Namespace) -> int:
    policy = project.read_policy(Path(options.draft))
    written = cases.parse(
        files.required_text(Path(options.cases)), options.cases, options.agent or ""
    )
    outcomes = [cases.run(policy, case) for case in written]
    failed = [outcome for outcome in outcomes if not outcome.has_passed]
    if options.json:
        print(json.dumps({"cases": len(outcomes), "failures": [_as_json(each) for each in failed]}))
    else:
        for outcome in failed:
            print(line(_words(outcome)))
        print(f"{len(outcomes) - len(failed)} of {len(outcomes)} cases pass.")
    return 1 if failed else 0


def _words(outcome: cases.Outcome) -> str:
    case, found = outcome.case, outcome.judgement
    got = "no rule matches"
    if found:
        got = f'the rule "{found.rule}" says {found.then}. {found.error} {found.over_limit}'
    return f"Failed: {case.name} ({case.facts.tool}) expects {case.expect}, but {got}".rstrip()


def _as_json(outcome: cases.Outcome) -> Json:
    case, found = outcome.case, outcome.judgement
    return {
        "name": case.name,
        "tool": case.facts.tool,
        "expect": case.expect,
        "verdict": outcome.verdict,
        "rule": found and found.rule,
        "error": found and (found.error or found.over_limit or None),
    }
