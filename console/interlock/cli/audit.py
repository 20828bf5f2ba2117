import sys
from argparse import Namespace
from pathlib import Path
from uuid import UUID

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from interlock.audit import background_checks, comparing, exporting, signing, verifying
from interlock.audit.comparing import Comparison
from interlock.audit.search import FILTER_NAMES, Filters
from interlock.cli import output
from interlock.models import Verification
from interlock.protocol import copies
from interlock.protocol.errors import SetupError


def verify(options: Namespace) -> int:
    if options.for_check:
        background_checks.carry_out(UUID(options.for_check))
        return 0
    unsealed = not (signing.folder() / "seal.json").exists()
    trusted = options.public_key and signing.read_public_key(Path(options.public_key))
    found = verifying.verify(trusted)
    if found.problem:
        print(f"The audit chain is broken. {found.problem}")
        # A seal that does not fit cannot say which entry was changed, and the copy can.
        if options.against and (difference := _compare(options.against, trusted).problem):
            print(f"It also differs from the copy. {difference}")
        return 1
    if options.against:
        return _report(_compare(options.against, trusted), found, trusted)
    _print_whole(found)
    if unsealed:
        print(f"There was no seal in {signing.folder()}, so a cut tail would not have shown.")
    return 0


def _print_whole(found: Verification) -> None:
    erased = output.of_which_erased(found.erased)
    print(f"The audit chain is whole: {found.entries} entries{erased}.")


def _compare(paths: list[str], trusted: Ed25519PublicKey | None) -> Comparison:
    records = (record for path in paths for record in copies.records(Path(path)))
    found = comparing.compare(records, trusted or signing.key().public_key())
    if not (found.entries or found.seals):
        raise SetupError(f"There is no entry and no seal of the audit feed in {', '.join(paths)}.")
    return found


def _report(found: Comparison, chain: Verification, trusted: Ed25519PublicKey | None) -> int:
    """Says how a whole chain compares with the copy, and returns the exit status."""
    if found.problem:
        print(f"The audit chain is broken: it differs from the copy. {found.problem}")
        return 1
    if found.altered:
        print(f"The copy is damaged: its entry {min(found.altered)} does not fit its own hash.")
        return 1
    if trusted and found.foreign_seals:
        seq = min(found.foreign_seals)
        print(f"The copy's seal of entry {seq} is not signed with the key that you gave.")
        return 1
    last = max(found.same)
    _print_whole(chain)
    print(
        f"It agrees with the copy up to entry {last}. "
        f"Entries in the copy: {len(found.entries)}. Seals: {len(found.seals)}."
    )
    if last < chain.entries:
        print(f"The copy does not reach the entries after {last}, so it does not vouch for them.")
    if len(found.entries) < last:
        gap = next(seq for seq in range(1, last + 1) if seq not in found.entries)
        print(f"The copy has gaps, the first at entry {gap}. Later hashes cover them.")
    if found.other_details:
        print(
            f"In the copy, the detail of entry {min(found.other_details)} is not the one that was "
            "hashed. A receiver that writes the JSON anew may change numbers."
        )
    if found.foreign_seals:
        print(
            f"The copy's seal of entry {min(found.foreign_seals)} is not signed with the key in "
            f"{signing.folder()}. If the receiver kept it whole, find out who replaced the key."
        )
    return 0


def export(options: Namespace) -> None:
    filters = Filters(**{name: getattr(options, name) or "" for name in FILTER_NAMES})
    for line in exporting.export(person=None, filters=filters, format=options.format):
        sys.stdout.buffer.write(line.encode())
    sys.stdout.flush()
