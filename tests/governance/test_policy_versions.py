from datetime import timedelta

import pytest
from django.utils import timezone

from interlock.governance.calls import guard
from interlock.governance.rules import versions
from interlock.governance.rules.projects import Folder
from interlock.models import Agent, AuditEntry, PolicyVersion
from interlock.protocol import verdicts
from interlock.runs import attempts, undo_previews
from tests.support import rows

OLD, NEW = "[budgets]\ntool_calls = 1", "[budgets]\ntool_calls = 2"
LONG_AGO = timezone.now() - timedelta(days=1)


def offer(text, at=LONG_AGO, replaces=None, is_saved=True, **more):
    saved = versions.Saved(
        text=text, at=at, replaces=replaces and versions.digest_of(replaces), **more
    )
    versions.offer(saved, Folder("/app/interlock.toml", ["billing"]), "w:2", lambda: is_saved)
    return versions.of_agent("billing").policy.budgets_of("billing").tool_calls


def test_a_version_is_stored_and_audited_once_for_its_own_agents(people):
    assert [offer(OLD), offer(OLD), offer(NEW)] == [1, 1, 2]
    entries = AuditEntry.objects.filter(action="policy.loaded").order_by("seq")
    assert [entry.detail["text"] for entry in entries] == [OLD, NEW]
    assert (PolicyVersion.objects.count(), Agent.objects.get(name="broken").policy) == (2, "")


def test_a_project_without_a_policy_has_no_version(people):
    rows.set_policy("")
    assert not PolicyVersion.objects.exists()
    assert not AuditEntry.objects.filter(action="policy.loaded").exists()


@pytest.mark.parametrize(
    ("copy", "goes_back"),
    [
        ({}, False),
        ({"replaces": NEW}, True),
        ({"at": timezone.now() + timedelta(days=1)}, True),
        ({"at": timezone.now() + timedelta(days=1), "has_company": True}, False),
        ({"replaces": NEW, "is_saved": False}, False),
    ],
)
def test_an_old_copy_comes_back_only_if_somebody_has_saved_it_again(people, copy, goes_back):
    assert [offer(OLD), offer(NEW), offer(OLD, **copy)] == [1, 2, 1 if goes_back else 2]


def test_a_running_attempt_meets_a_new_rule_at_its_next_call(people):
    attempt = rows.running(people.otto)
    assert isinstance(guard.begin(attempt, rows.begin("first", amount=1)), verdicts.Proceed)
    rows.set_rule('then = "deny"')
    assert "denies" in guard.begin(attempt, rows.begin("second", amount=2)).text


def test_a_running_attempt_takes_new_budgets_and_keeps_its_masks(people):
    rows.set_policy('[tools.wire]\nmask = ["iban"]')
    attempt = rows.running(people.otto)
    rows.set_policy('[budgets]\ntool_calls = 0\n[tools.transfer]\nmask = ["memo"]')
    assert attempts.take_policy(attempt).masks == {"wire": ["iban"], "transfer": ["memo"]}
    assert isinstance(guard.begin(attempt, rows.begin()), verdicts.Halt)


def test_a_compensate_function_that_is_added_later_offers_the_undo(people):
    attempt = rows.running(people.otto)
    guard.begin(attempt, rows.begin(tool="wire"))
    attempt.run.effects.update(status="succeeded")
    assert not undo_previews.compensable(attempt.run)
    rows.set_policy('[tools."w*"]\ncompensate = "./undo.py:wire"')
    assert [effect.tool for effect in undo_previews.compensable(attempt.run)] == ["wire"]
