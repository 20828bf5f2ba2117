"""The audit commands that need no database."""

from argparse import Namespace
from pathlib import Path

from interlock.audit import signing
from interlock.cli import output
from interlock.conf import variables
from interlock.protocol import exports
from interlock.protocol.chain import Broken
from interlock.protocol.errors import SetupError


def verify(options: Namespace) -> int:
    trusted = options.public_key and signing.read_public_key(Path(options.public_key))
    try:
        with open(0 if options.file == "-" else options.file, "rb") as file:
            found = exports.check(file, trusted)
    except OSError as error:
        raise SetupError(f"Cannot read {options.file}: {error.strerror}.") from None
    except Broken as broken:
        print(f"The export is broken. {broken}")
        return 1
    print(f"The export is intact: {found.entries} entries{output.of_which_erased(found.erased)}.")
    if found.partial:
        filters = ", ".join(f"{name}={text!r}" for name, text in found.filters.items())
        print(f"It is partial: it has only what matched {filters}.")
    if not trusted:
        print(f"It names its own key, {found.public_key}. Pass --public-key to check who signed.")
    return 0


def key(options: Namespace) -> None:
    if not (variables.text("AUDIT_DIR") or variables.data_dir().is_dir()):
        raise SetupError(f"There is no data folder {variables.data_dir()}. Set INTERLOCK_DATA_DIR.")
    print(signing.public_pem(), end="")
