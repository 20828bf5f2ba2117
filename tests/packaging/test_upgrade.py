"""Each file in support/stored is a database as it was at that migration, from `pg_dump --inserts`.

It has three runs of the bundled support agent: one done, one waiting, and one with a lost outcome.
"""

import gzip

import psycopg
import pytest

from tests.support import stores
from tests.support.console import PROJECT, Console, Run, sdk_of

DUMPS = sorted(PROJECT.with_name("stored").glob("*.sql.gz"))


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.name)
def test_an_older_database_opens_whole_and_its_runs_go_on(
    django_db_modify_db_settings, tmp_path, dump
):
    url = stores.new_database(f"stored_{dump.name[:4]}")
    with psycopg.connect(url) as old:
        old.execute(gzip.decompress(dump.read_bytes()))
    with (
        Console(tmp_path, config=None, INTERLOCK_DATABASE_URL=url) as new,
        sdk_of(new, "ana") as sdk,
    ):
        done, waiting, lost = (
            Run(new, run["id"], run["thread_id"]) for run in new.api("GET", "runs")["items"]
        )
        assert sdk.threads.get_state(done.thread_id)["values"] == done["output"]
        [pause] = sdk.threads.get_state(waiting.thread_id)["interrupts"]
        approve = {"type": "approve"}
        answer = {"decisions": [approve]} if "action_requests" in pause["value"] else approve
        sdk.runs.wait(waiting.thread_id, "support", command={"resume": {pause["id"]: answer}})
        lost.settle("happened")
        again = new.start("support", {"messages": [("user", "Hello")]}, after=done)
        assert [run.ending() for run in (waiting, lost, again)] == ["succeeded"] * 3
        assert len((tmp_path / "data/demo/ledger.jsonl").read_text().splitlines()) == 1
        assert new.api("POST", "audit/verify")["problem"] == ""
