"""Interlock runs as a database role that does not own its tables."""

import subprocess
import sys

import psycopg
import pytest

from tests.support import stores
from tests.support.console import PROJECT, Console, clean_environment, eventually


def test_a_role_that_owns_nothing_runs_interlock_and_cannot_touch_the_trail(
    django_db_modify_db_settings, bench, tmp_path
):
    as_owner = stores.new_database("split")
    with psycopg.connect(as_owner) as database:
        database.execute("CREATE ROLE runner LOGIN")
    as_runner = as_owner.replace("user=interlock", "user=runner")
    migrate = [sys.executable, "-Pm", "interlock", "migrate", "--grant", "runner"]
    subprocess.run(migrate, env=clean_environment(INTERLOCK_DATABASE_URL=as_owner), check=True)

    with Console(tmp_path, PROJECT / "langgraph.json", INTERLOCK_DATABASE_URL=as_runner) as limited:
        run = limited.start("batched", bench.plan(bench.call("transfer", amount=1)))
        run.decide("approve")
        assert run.results() == ["moved 1"]
        for statement in (
            "ALTER TABLE interlock_auditentry DISABLE TRIGGER append_only",
            "DROP TABLE interlock_auditentry",
            "DROP FUNCTION interlock_refuse_audit_change CASCADE",
            "DELETE FROM interlock_auditentry",
            "SET interlock.erasing = on; UPDATE interlock_auditentry SET detail = '{}'",
            "DROP FUNCTION interlock_remainder CASCADE",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                limited.sql(statement)

        erasing = ("audit", "erase", "--thread", run.thread_id, "--reason", "Asked for")
        assert limited.command(*erasing).returncode == 0
        assert str(bench.folder) not in str(run.list("audit"))

        # The worker seals by itself, so even the owner cannot cut the tail unseen.
        later = limited.start("batched", bench.plan())
        assert later.ending() == "succeeded"
        last = later.list("audit")[-1]["seq"]
        seal = tmp_path / "data" / "audit" / "seal.json"
        eventually(lambda: seal.exists() and f'"seq": {last},' in seal.read_text())
        with psycopg.connect(as_owner) as owner:
            owner.execute("ALTER TABLE interlock_auditentry DISABLE TRIGGER append_only")
            owner.execute("DELETE FROM interlock_auditentry WHERE seq = %s", [last])
        checked = limited.command("audit", "verify")
        assert (checked.returncode, f"Entry {last} is missing" in checked.stdout) == (1, True)
