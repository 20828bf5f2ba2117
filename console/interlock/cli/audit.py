import sys
from argparse import Namespace
from pathlib import Path

from interlock.audit import exporting, signing, verifying
from interlock.audit.search import FILTER_NAMES, Filters


def verify(options: Namespace) -> int:
    unsealed = not (signing.folder() / "seal.json").exists()
    found = verifying.verify(
        options.public_key and signing.read_public_key(Path(options.public_key))
    )
    if found.problem:
        print(f"The audit chain is broken. {found.problem}")
        return 1
    print(f"The audit chain is whole: {found.entries} entries.")
    if unsealed:
        print(f"There was no seal in {signing.folder()}, so a cut tail would not have shown.")
    return 0


def export(options: Namespace) -> None:
    filters = Filters(**{name: getattr(options, name) or "" for name in FILTER_NAMES})
    for line in exporting.export(person=None, filters=filters, format=options.format):
        sys.stdout.buffer.write(line.encode())
    sys.stdout.flush()
