"""What earlier versions have stored opens, whole. The samples are in support/stored.

Each `.sql.gz` is a database as it was at that migration, with three runs of the bundled support
agent: one done, one waiting, and one with a lost outcome. Each `.tar.gz` is a release's data
folder, from `make.py`.
"""

import gzip
import json
import os
import subprocess
import tarfile
from unittest import mock

import psycopg
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from interlock.protocol import exports
from tests.support import stores
from tests.support.console import PASSWORD, PROJECT, Console, Run, sdk_of
from tests.support.sockets import post

DUMPS = sorted(PROJECT.with_name("stored").glob("*.sql.gz"))
FOLDERS = sorted(PROJECT.with_name("stored").glob("*.tar.gz"))
REASON = {"reason": "Asked for"}


def entries_in(export):
    return [record for record in map(json.loads, export.splitlines()) if record["type"] == "entry"]


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.name)
def test_an_older_database_opens_whole_and_its_runs_go_on(
    django_db_modify_db_settings, consoles, tmp_path, dump
):
    consoles.stop_shared()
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


@pytest.mark.parametrize("archive", FOLDERS, ids=lambda archive: archive.name)
def test_a_releases_data_folder_opens_with_its_waiting_runs_tokens_and_seal(
    consoles, tmp_path, archive
):
    consoles.stop_shared()
    subprocess.run(["tar", "-xf", archive, "-C", tmp_path, "--no-same-owner"], check=True)
    new, ids = Console(tmp_path, config=None), json.loads((tmp_path / "ids.json").read_text())
    new.tokens = ids["tokens"]
    with (
        mock.patch.dict(os.environ, new.env, clear=True),
        stores.running(),
        psycopg.connect(new.database_url) as old,
    ):
        old.execute((tmp_path / "database.sql").read_bytes())
    ledger = tmp_path / "data/demo/ledger.jsonl"
    paid_before = len(ledger.read_text().splitlines())
    with new:
        runs = {state: Run(new, *pair) for state, pair in ids["runs"].items()}
        assert new.api("POST", "audit/verify")["problem"] == ""
        # The release's own entries make rows: an approval, whose payment's answer was lost.
        [decided] = new.api("GET", "decisions")["items"]
        assert (decided["run_id"], decided["approvers"]) == (runs["unknown"].id, ["rosa"])
        assert (decided["approved_args"]["amount"], decided["outcome"]) == (50, "unknown")
        counted = new.api("GET", "usage")["total"]
        [(tokens,)] = new.sql("SELECT sum(tokens) FROM interlock_run")
        assert (counted["tokens"], counted["unpriced_tokens"]) == (tokens, tokens)
        assert (tokens > 0, counted["cost"]) == (True, None)
        runs["waiting"].decide("approve")
        # The vote from before still counts, and still cannot be cast twice.
        runs["half_approved"].decide("approve", message="Seen", status=409)
        runs["half_approved"].decide("approve", message="Seen", who="remy")
        # The gateway times out on this order, after it has paid.
        runs["half_approved"].settle("happened")
        runs["unknown"].settle("happened")
        again = new.start("support", {"messages": [("user", "Hello")]}, after=runs["done"])
        assert [run.ending() for run in (*runs.values(), again)] == ["succeeded"] * 5
        assert again["output"]["messages"][:-2] == runs["done"]["output"]["messages"]
        assert len(ledger.read_text().splitlines()) == paid_before + 2
        [by_two] = runs["half_approved"].list("decisions", actor="rosa")
        assert (by_two["approvers"], by_two["outcome"]) == (["rosa", "remy"], "succeeded")
        assert new.api("POST", "audit/verify")["problem"] == ""

        released = entries_in((tmp_path / "whole.jsonl").read_text())
        assert entries_in(new.command("audit", "export").stdout)[: len(released)] == released
        post(new.http, "/accounts/login/", login="ana", password=PASSWORD)
        acts = [each for each in released if each["action"] in ("review.voted", "review.decided")]
        unsighted = {each["detail"]["review_id"] for each in acts}
        report = new.http.get("/oversight?since=2020-01-01").text
        assert f">{len(unsighted)} of these reviews<" in report
        new.api("POST", f"threads/{runs['waiting'].thread_id}/erase", who="ana", json=REASON)
        erased = new.command("audit", "export").stdout
        assert "arrived damaged" in str(released)
        assert "arrived damaged" not in erased
        hashes = [entry["hash"] for entry in entries_in(erased)]
        assert hashes[: len(released)] == [entry["hash"] for entry in released]
        assert new.api("POST", "audit/verify")["problem"] == ""


@pytest.mark.parametrize("archive", FOLDERS, ids=lambda archive: archive.name)
@pytest.mark.parametrize("name", ["whole.jsonl", "partial.jsonl"])
def test_a_releases_export_verifies(archive, name):
    with tarfile.open(archive) as stored:
        key = load_pem_public_key(stored.extractfile("./key.pem").read())
        lines = stored.extractfile(f"./{name}").readlines()
    checked = exports.check(lines, key)
    assert checked.entries == len(lines) - 2 > 0
    assert checked.partial == (name == "partial.jsonl")
