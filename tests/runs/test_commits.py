"""What one approval costs the database, counted from Postgres's own log of statements."""

import re
from collections import defaultdict

import pytest

from tests.support.console import eventually, sdk_of

MOST_COMMITS, MOST_STATEMENTS = 20, 250
APPROVE = {"decisions": [{"type": "approve"}]}
# Each line of the log begins with the name of its transaction.
SETTINGS = {"log_statement": "all", "log_line_prefix": "<%v> "}
LINE = re.compile(r"^<(\d+/\d+)> (LOG|DETAIL): +(?:(?:statement|execute \S+): )?", re.MULTILINE)


@pytest.fixture
def statement_log(console):
    """A function that gives each transaction so far, as its statements and their values."""
    file = console.folder / "data/logs/postgres.log"
    start = file.stat().st_size
    for name, value in SETTINGS.items():
        console.sql(f"ALTER SYSTEM SET {name} = '{value}'")
    console.sql("SELECT pg_reload_conf()")
    eventually(lambda: console.sql("SHOW log_statement") == [("all",)])

    def transactions():
        _, *parts = LINE.split(file.read_bytes()[start:].decode(errors="replace"))
        statements, values = defaultdict(list), defaultdict(str)
        for name, kind, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            values[name] += text
            if kind == "LOG":
                statements[name].append(text.strip())
        return [(statements[name], values[name].replace("-", "")) for name in statements]

    yield transactions
    console.sql("ALTER SYSTEM RESET ALL")
    console.sql("SELECT pg_reload_conf()")


def cycle(console, bench):
    """Returns the ids of all that it has made."""
    with sdk_of(console, "ana") as sdk:
        thread = sdk.threads.create()["thread_id"]
        paused = sdk.runs.wait(
            thread, "batched", input=bench.plan(bench.call("transfer", amount=1))
        )
        resume = {paused["__interrupt__"][0]["id"]: APPROVE}
        done = sdk.runs.wait(thread, "batched", command={"resume": resume})
    assert done["messages"][-2]["content"] == "moved 1"
    [(run, review)] = console.sql(
        "SELECT run_id::text, review.id::text FROM interlock_review AS review "
        "JOIN interlock_run AS run ON run.id = run_id WHERE thread_id = %s",
        thread,
    )
    return [each.replace("-", "") for each in (thread, run, review)]


def test_a_cycle_takes_few_commits_and_statements(console, bench, statement_log):
    commits, statements = [], []
    # On a busy machine, a batch that is due may go out by itself, so the best of three counts.
    for _ in range(3):
        ids = cycle(console, bench)
        # The test's own look at the ids is a transaction with one statement.
        own = [said for said, values in statement_log() if any(id in values for id in ids)]
        writing = [said for said in own if any(s.startswith(("INSERT", "UPDATE")) for s in said)]
        commits.append(len(writing))
        statements.append(sum(map(len, own)) - 1)
    # Start, two claims, pause, decision, `started`, outcome and end each carry a promise.
    assert 8 <= min(commits) <= MOST_COMMITS
    assert min(commits) < min(statements) <= MOST_STATEMENTS
