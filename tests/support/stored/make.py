"""Stores what a release leaves in its data folder: `python -m tests.support.stored.make COMMIT`.

Postgres's own files open only under the version that wrote them, so the archive has a dump in their
place. Its keys and tokens were made for the tests, and guard nothing.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from interlock.local import binaries
from tests.support.console import PASSWORD, ROLES, Console

MESSAGES = {
    "done": "Refund order A-1003",
    "waiting": "Refund order A-1002 because it arrived damaged",
    "half_approved": "Refund order A-1004",
    "unknown": "Refund $50 of order A-1004",
}
EXPORTS = {
    "whole.jsonl": ["export"],
    "partial.jsonl": ["export", "--actor", "rosa"],
    "key.pem": ["key"],
}


def use(console):
    """Leaves one run in each state of MESSAGES, and returns their ids."""
    for name, role in ROLES.items():
        words = ["user", "add", name, "--role", role, "--group", "finance", "--password-stdin"]
        console.command(*words, stdin=PASSWORD).check_returncode()
        console.tokens[name] = console.command("token", "create", name).stdout.strip()
    runs = {
        state: console.start("support", {"messages": [["user", text]]})
        for state, text in MESSAGES.items()
    }
    runs["done"].ending()
    runs["waiting"].card()
    runs["half_approved"].decide("approve", message="Seen")
    runs["unknown"].decide("approve")
    runs["unknown"].awaits(lambda: ("issue_refund", "unknown") in runs["unknown"].effects())
    runs["unknown"].card()
    console.api("POST", "audit/verify")
    return {state: [run.id, run.thread_id] for state, run in runs.items()}


def make(commit, folder):
    release, stored = folder / "release", folder / "stored"
    release.mkdir()
    tree = subprocess.check_output(["git", "archive", commit])
    subprocess.run(["tar", "-xC", release], input=tree, check=True)
    console = Console(folder, None, PYTHONPATH=f"{release}/console:{release}/agents")
    console.up()
    try:
        runs = use(console)
        exported = {
            name: console.command("audit", *words).stdout for name, words in EXPORTS.items()
        }
        pg_dump = binaries.postgres_folder(None) / "pg_dump"
        dump = subprocess.check_output([pg_dump, "--inserts", "--no-owner", console.database_url])
    finally:
        console.down()
    ignored = shutil.ignore_patterns("postgres", "sockets", "logs", "*.lock")
    shutil.copytree(folder / "data", stored / "data", ignore=ignored)
    # Lines that begin with a backslash are for psql alone.
    statements = [line for line in dump.splitlines(keepends=True) if not line.startswith(b"\\")]
    (stored / "database.sql").write_bytes(b"".join(statements))
    (stored / "ids.json").write_text(json.dumps({"tokens": console.tokens, "runs": runs}))
    for name, text in exported.items():
        (stored / name).write_text(text)
    with tarfile.open(Path(__file__).with_name(f"{commit}.tar.gz"), "w:gz") as archive:
        archive.add(stored, ".")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        make(sys.argv[1], Path(temporary))
