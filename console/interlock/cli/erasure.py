from argparse import Namespace

from interlock.runs import erasure, holds


def erase(options: Namespace) -> None:
    entry = erasure.erase(person=None, thread_id=options.thread, reason=options.reason)
    count = len(entry.facts["entries"])
    print(f"Erased thread {options.thread}, and the content of {count} audit entries.")
    print(f"The erasure is entry {entry.seq}.")


def hold(options: Namespace) -> None:
    holds.place(person=None, thread_id=options.thread, reason=options.reason)
    print(f"Thread {options.thread} is under a legal hold.")


def release(options: Namespace) -> None:
    holds.release(person=None, thread_id=options.thread, reason=options.reason)
    print(f"Thread {options.thread} is no longer under a legal hold.")
