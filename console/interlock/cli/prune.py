from argparse import Namespace

from interlock.protocol.states import Owner
from interlock.runs import retention
from interlock.runs.idle_threads import prunable


def run(options: Namespace) -> None:
    days, total = options.older_than, 0
    if options.dry_run:
        total = prunable(days).count()
    else:
        while pruned := retention.prune_batch(days, owner=Owner.HUMAN):
            total += pruned
    done = "Would prune" if options.dry_run else "Pruned"
    print(f"{done} {total} thread{'s' * (total != 1)}, idle for {days} day{'s' * (days != 1)}.")
    if failed := retention.sweep.failed():
        raise SystemExit(f"These threads could not be pruned: {', '.join(map(str, failed))}.")
