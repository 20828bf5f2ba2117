"""Tries a draft `interlock.toml` on past calls, and puts a version back in force."""

import json
from argparse import Namespace
from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from interlock.cli.output import line
from interlock.conf import project
from interlock.conf.project import files
from interlock.governance.rules import draft_report, projects, versions
from interlock.governance.rules.draft_policy import Replayed, replay
from interlock.protocol import values
from interlock.protocol.errors import SetupError
from interlock.protocol.rules import Judgement

_EXAMPLES = 5


def test(options: Namespace) -> None:
    draft = project.read_policy(Path(options.draft)).rules
    since = timezone.now() - timedelta(days=options.days)
    calls = replay(draft, since=since, agent=options.agent or "")
    report = draft_report.of(draft, calls, examples=None if options.json else _EXAMPLES)
    if options.json:
        changes = [_as_json(call) for change in report.changes for call in change.examples]
        print(json.dumps({"calls": report.calls, "changes": changes, "warnings": report.warnings}))
        return
    print(f"{report.changed} of {report.calls} calls in the last {options.days} days would change.")
    for change in report.changes:
        print(f"\n{change.count} x {line(f'{change.tool}: {change.was} -> {change.now}')}")
        for call in change.examples:
            print(f"    run {call.run_id}  {line(call.args)}")
    for warning in report.warnings:
        print(f"\nWarning: {line(warning)}")


def apply(options: Namespace) -> None:
    found = project.read(project.find(options.config))
    text = files.required_text(project.policy_path(found.path))
    project.parse_policy(found.path, text)
    agents = [graph.name for graph in found.graphs]
    if agents and not versions.in_force(agents):
        raise SetupError(f"No worker has loaded the agents of {found.path}. Start one.")
    folder = projects.Folder(str(project.policy_path(found.path)), agents)
    version = versions.apply_to_project(text, folder, "interlock policy apply")
    print(f"It is in force as version {version.number}." if version else "It was in force already.")


def _as_json(call: Replayed) -> values.Json:
    def verdict(found: Judgement | None) -> values.Json:
        return found and {"then": found.then, "rule": found.rule, "words": found.words}

    named = {name: getattr(call, name) for name in ("run_id", "agent", "tool", "args")}
    return values.plain(named | {"was": verdict(call.was), "now": verdict(call.now)})
