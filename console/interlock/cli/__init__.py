"""The `interlock` command."""

import argparse
import importlib
import os
import sys

from interlock.protocol.errors import Refusal, SetupError
from interlock.protocol.states import Role


def main(argv: list[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    if options.data_dir:
        os.environ["INTERLOCK_DATA_DIR"] = options.data_dir
    if getattr(options, "file", None):
        options.handler = "offline:verify"
    module, function = options.handler.split(":")
    try:
        # Handlers are imported late: most need Django set up, and `up` never loads it.
        if module not in ("up", "offline"):
            importlib.import_module("interlock.cli.startup").prepare(options)
        return getattr(importlib.import_module(f"interlock.cli.{module}"), function)(options) or 0
    except (SetupError, Refusal) as error:
        print(f"interlock: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="interlock", description="Puts people in control of LangGraph agents."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        group: "argparse._SubParsersAction[argparse.ArgumentParser]",
        name: str,
        handler: str,
        text: str,
    ) -> argparse.ArgumentParser:
        added = group.add_parser(name, help=text, description=text)
        added.add_argument("--data-dir", metavar="DIR", help="default: .interlock in this folder")
        added.set_defaults(handler=handler)
        return added

    def family(name: str, text: str) -> "argparse._SubParsersAction[argparse.ArgumentParser]":
        return commands.add_parser(name, help=text).add_subparsers(required=True, metavar="COMMAND")

    up = command(commands, "up", "up:run", "Run everything on this machine, in the foreground.")
    web = command(commands, "web", "serve:web", "Run the web server alone.")
    worker = command(commands, "worker", "serve:worker", "Run a worker alone.")
    for each in (up, worker):
        each.add_argument(
            "--config", metavar="FILE", help="default: ./langgraph.json, else the bundled agents"
        )
    for each in (up, web):
        each.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
        each.add_argument("--port", type=_port, default=8000, help="default: %(default)s")
    migrate = command(commands, "migrate", "migrate:run", "Create or upgrade the database tables.")
    migrate.add_argument(
        "--first-admin",
        action="store_true",
        help="if there are no people yet, add an admin and print the password",
    )

    migrate.add_argument(
        "--grant", metavar="ROLE", help="let this database role run Interlock without owning it"
    )

    user = family("user", "Manage people.")
    add = command(user, "add", "people:add", "Add a person.")
    change = command(user, "set", "people:change", "Change a person. Given lists replace theirs.")
    for each in (add, change):
        each.add_argument("name")
        each.add_argument("--role", action="append", choices=[role.value for role in Role])
        each.add_argument("--group", action="append")
        password = each.add_mutually_exclusive_group()
        password.add_argument(
            "--password-stdin", action="store_true", help="read the password from standard input"
        )
        password.add_argument(
            "--new-password", action="store_true", help="generate a password and print it"
        )
    change.add_argument(
        "--active", action=argparse.BooleanOptionalAction, help="allow or end all their access"
    )
    token = family("token", "Manage API tokens.")
    create = command(token, "create", "people:token", "Print a new API token.")
    create.add_argument("name")
    create.add_argument("--label", default="", help="what the token is for")
    audit = family("audit", "Work with the audit trail.")
    verify = command(audit, "verify", "audit:verify", "Check the trail. Exits 1 if it is broken.")
    verify.add_argument("file", nargs="?", help="check this export instead, without a database")
    verify.add_argument("--public-key", metavar="FILE", help="accept signatures of this key only")
    export = command(audit, "export", "audit:export", "Write the trail to standard output.")
    export.add_argument("--format", choices=["jsonl", "csv"], default="jsonl")
    export.add_argument("--search", dest="q", metavar="TEXT")
    for name in ("action", "actor", "agent", "tool", "decision", "owner", "run"):
        export.add_argument(f"--{name}")
    for name in ("since", "until"):
        export.add_argument(f"--{name}", metavar="DATE", help="a day in UTC, which is included")
    command(audit, "key", "offline:key", "Print the public key that signs seals and exports.")
    return parser


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port. Give a number from 1 to 65535.")
    return int(text)
