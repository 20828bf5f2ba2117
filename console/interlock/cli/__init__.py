"""The `interlock` command."""

import importlib
import os
import sys

from interlock.cli import arguments, output
from interlock.protocol import origins
from interlock.protocol.errors import Refusal, SetupError
from interlock.system import garbage_collection

_WITHOUT_DJANGO = ("up", "offline", "cases", "check", "install", "health", "runs", "reviews")


def main(argv: list[str] | None = None) -> int:
    garbage_collection.collect_less_often()
    options = arguments.parser().parse_args(argv)
    if options.data_dir:
        os.environ["INTERLOCK_DATA_DIR"] = options.data_dir
    if getattr(options, "file", None):
        options.handler = "offline:verify"
    if getattr(options, "cases", None) is not None:
        options.handler = "cases:test"
    module, function = options.handler.split(":")
    try:
        # Handlers are imported late: most need Django set up, and `up` never loads it.
        if module not in _WITHOUT_DJANGO:
            importlib.import_module("interlock.cli.startup").prepare(options)
        handler = getattr(importlib.import_module(f"interlock.cli.{module}"), function)
        garbage_collection.settle()
        # What a server does was not typed by whoever started it.
        with origins.through(None if module == "serve" else origins.Via.CLI):
            return handler(options) or 0
    except (SetupError, Refusal) as error:
        print(f"interlock: {output.text(str(error))}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # Or Python would try to flush it once more, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
