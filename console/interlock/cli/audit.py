from argparse import Namespace

from interlock.queries import audit


def verify(options: Namespace) -> int:
    found = audit.verify()
    if found.problem:
        print(f"The audit chain is broken. {found.problem}")
        return 1
    print(f"The audit chain is whole: {found.entries} entries.")
    return 0
