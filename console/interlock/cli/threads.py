"""Lists and releases the blocked threads of agents that run elsewhere."""

import json
from argparse import Namespace

from interlock.cli.client import Client
from interlock.cli.output import table


def blocked(options: Namespace) -> None:
    threads = list(Client(options).every("blocks", agent=options.agent))
    rows = [
        [each["thread_id"], each["agent"], each["blocked_at"], each["run_id"], each["name"] or "-"]
        for each in threads
    ]
    headings = ["THREAD", "SERVICE", "BLOCKED", "RUN", "NAME"]
    print(json.dumps(threads) if options.json else "\n".join(table(headings, rows)))


def release(options: Namespace) -> None:
    thread = Client(options).post(f"threads/{options.id}/unblock", {})
    said = f"Thread {options.id} is released. Its next call begins a new run."
    print(json.dumps(thread) if options.json else said)
