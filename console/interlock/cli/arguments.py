"""Every command's arguments. A handler is named as "module:function"."""

import argparse
from typing import TypeAlias
from uuid import UUID

from interlock.protocol.states import ReviewStatus, Role, RunStatus

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
_JSON = "JSON, @FILE, or - for standard input"


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        prog="interlock", description="Puts people in control of LangGraph agents."
    )
    commands = made.add_subparsers(required=True, metavar="COMMAND")
    for add in (_serving, _upkeep, _runs, _threads, _reviews, _policy):
        add(commands)
    for add in (_people, _services, _tokens, _audit):
        add(commands)
    return made


def _command(group: Commands, name: str, handler: str, text: str) -> argparse.ArgumentParser:
    added = group.add_parser(name, help=text, description=text)
    added.add_argument("--data-dir", metavar="DIR", help="default: .interlock in this folder")
    added.set_defaults(handler=handler)
    return added


def _family(commands: Commands, name: str, text: str) -> Commands:
    return commands.add_parser(name, help=text).add_subparsers(required=True, metavar="COMMAND")


def _of_the_api(group: Commands, name: str, handler: str, text: str) -> argparse.ArgumentParser:
    added = _command(group, name, handler, text)
    added.epilog = "It acts as the owner of the token in INTERLOCK_TOKEN."
    added.add_argument("--url", help="default: INTERLOCK_URL, else the data folder's `up`")
    added.add_argument("--json", action="store_true", help="print JSON")
    return added


def _serving(commands: Commands) -> None:
    up = _command(commands, "up", "up:run", "Run everything on this machine, in the foreground.")
    web = _command(commands, "web", "serve:web", "Run the web server alone.")
    worker = _command(commands, "worker", "serve:worker", "Run a worker alone.")
    check = _command(commands, "check", "check:run", "Load every agent, and show its tools.")
    check.add_argument("--json", action="store_true", help="print JSON")
    up.add_argument("--reload", action="store_true", help="take up edits to what agents import")
    worker.add_argument("--imports-listing", default="", help=argparse.SUPPRESS)
    worker.add_argument("--of-up", action="store_true", help=argparse.SUPPRESS)
    install = _command(commands, "install", "install:run", "Install a project, for an image.")
    install.add_argument("folder", metavar="DIR", help="where its new environment goes")
    for each in (up, worker, check, install):
        each.add_argument(
            "--config",
            metavar="FILE",
            help="default: ./langgraph.json, else ./interlock.toml, else the bundled agents",
        )
    for each in (up, worker, check):
        each.add_argument(
            "--python",
            metavar="PATH",
            help="runs the agents; default: a .venv beside the config, else Interlock's own",
        )
    for each in (up, web):
        each.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
        each.add_argument("--port", type=_port, default=8000, help="default: %(default)s")
    migrate = _command(commands, "migrate", "migrate:run", "Create or upgrade the database tables.")
    migrate.add_argument(
        "--first-admin",
        action="store_true",
        help="if there are no people yet, add an admin and print the password",
    )

    migrate.add_argument(
        "--grant", metavar="ROLE", help="let this database role run Interlock without owning it"
    )


def _upkeep(commands: Commands) -> None:
    health = _family(commands, "health", "Exit 1 unless a process on this machine is well.")
    web = _command(health, "web", "health:web", "Check that the web server answers.")
    web.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    web.add_argument("--port", type=_port, default=8000, help="default: %(default)s")
    _command(health, "worker", "health:worker", "Check that a worker of this machine is ready.")
    prune = _command(commands, "prune", "prune:run", "Delete the conversations of idle threads.")
    prune.add_argument("--older-than", type=_days, required=True, metavar="DAYS")
    prune.add_argument("--dry-run", action="store_true", help="only count them")


def _runs(commands: Commands) -> None:
    run = _family(commands, "run", "Start, follow, list and cancel runs.")
    start = _of_the_api(run, "start", "runs:start", "Start a run, and print its id.")
    start.add_argument("agent")
    start.add_argument("message", nargs="?", help="the user's message, for a chat agent")
    start.add_argument("--input", metavar="JSON", help=f"the graph's input: {_JSON}")
    start.add_argument("--context", metavar="JSON")
    start.add_argument("--run-config", dest="config", metavar="JSON")
    start.add_argument("--thread", metavar="ID", help="go on with this thread")
    start.add_argument("--idempotency-key", metavar="KEY", help="a repeat starts no second run")
    start.add_argument("--follow", action="store_true", help="as `run follow` does")
    follow = _of_the_api(
        run, "follow", "runs:follow", "Print a run as it goes. Exits 1 unless it succeeds."
    )
    follow.add_argument("id", type=UUID)
    for each in (start, follow):
        each.add_argument(
            "--until-paused", action="store_true", help="follow, and exit 3 when it waits"
        )
    index = _of_the_api(run, "list", "runs:index", "List runs, oldest first.")
    index.add_argument("--status", choices=[status.value for status in RunStatus])
    index.add_argument("--agent")
    index.add_argument("--thread", metavar="ID")
    cancel = _of_the_api(run, "cancel", "runs:cancel", "Cancel runs, and wait until they stop.")
    cancel.add_argument("ids", nargs="+", type=UUID, metavar="id")
    cancel.add_argument("--reason")


def _threads(commands: Commands) -> None:
    thread = _family(commands, "thread", "List and release the blocked threads of services.")
    blocked = _of_the_api(thread, "blocked", "threads:blocked", "List the blocked threads.")
    blocked.add_argument("--agent", help="only those of this service")
    release = _of_the_api(thread, "release", "threads:release", "Let a thread make calls again.")
    release.add_argument("id", type=UUID)


def _reviews(commands: Commands) -> None:
    review = _family(commands, "review", "List, show and decide reviews.")
    index = _of_the_api(review, "list", "reviews:index", "List reviews, oldest first.")
    statuses = [*(status.value for status in ReviewStatus), "all"]
    index.add_argument("--status", choices=statuses, default="pending", help="default: pending")
    for name in ("run", "agent", "tool"):
        index.add_argument(f"--{name}")
    show = _of_the_api(review, "show", "reviews:show", "Show a review, its preview and its votes.")
    show.add_argument("id", type=UUID)
    decide = _of_the_api(review, "decide", "reviews:decide", "Decide a review.")
    decide.add_argument("id", type=UUID)
    decide.add_argument("type", help="one that the review allows, such as approve or reject")
    decide.add_argument("--message", help="a reason, or the text that answers a tool call")
    decide.add_argument("--note", help="for the record; the model does not get it")
    decide.add_argument("--args", metavar="JSON", help=f"to edit, all arguments: {_JSON}")
    decide.add_argument("--value", metavar="JSON", help="the answer to a question")
    decide.add_argument(
        "--grant", metavar="JSON", help='to approve later calls too: {"pinned": ["path"]}'
    )
    decide.add_argument("--version", type=int, default=1, help="of the review that you read")
    decide.add_argument("--idempotency-key", metavar="KEY", help="a repeat gets the same answer")


def _policy(commands: Commands) -> None:
    policy = _family(commands, "policy", "Work with rules.")
    test = _command(policy, "test", "policy:test", "Show what a draft would change in past calls.")
    test.add_argument("draft", metavar="FILE", help="a draft of interlock.toml")
    test.add_argument("--days", type=_days, default=30, help="how far back; default: %(default)s")
    test.add_argument("--agent")
    test.add_argument("--json", action="store_true", help="print JSON, with every changed call")
    test.add_argument("--cases", metavar="FILE", help="try these cases instead, without a database")
    apply = _command(
        policy, "apply", "policy:apply", "Put an earlier interlock.toml back in force."
    )
    apply.add_argument("--config", metavar="FILE", help="the file, or the langgraph.json beside it")


def _people(commands: Commands) -> None:
    user = _family(commands, "user", "Manage people.")
    add = _command(user, "add", "people:add", "Add a person.")
    change = _command(user, "set", "people:change", "Change a person. Given lists replace theirs.")
    for each in (add, change):
        each.add_argument("name")
        each.add_argument("--role", action="append", choices=[role.value for role in Role])
        each.add_argument("--group", action="append")
        each.add_argument("--email", metavar="ADDRESS", help="where their notifications go")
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
    change.add_argument("--reset-totp", action="store_true", help="turn off their two-step sign-in")


def _services(commands: Commands) -> None:
    service = _family(commands, "service", "Manage services: agents that run elsewhere.")
    _command(service, "add", "services:add", "Add a service.").add_argument("name")
    _command(service, "list", "services:index", "List the services.")
    change = _command(service, "set", "services:change", "Change a service.")
    change.add_argument("name")
    change.add_argument(
        "--active", action=argparse.BooleanOptionalAction, help="allow or end all its access"
    )
    change.add_argument("--config", metavar="FILE", help="put it under this project's policy")


def _tokens(commands: Commands) -> None:
    token = _family(commands, "token", "Manage API tokens.")
    create = _command(token, "create", "people:token", "Print a new API token.")
    index = _command(token, "list", "people:list_tokens", "List somebody's tokens.")
    for each in (create, index):
        each.add_argument("name", help="a person or a service")
    create.add_argument("--label", default="", help="what the token is for")
    create.add_argument(
        "--expires", default="", metavar="WHEN", help="such as 90d or 2030-12-31; default: never"
    )
    revoke = _command(token, "revoke", "people:revoke_token", "Revoke a token.")
    revoke.add_argument("id", type=UUID, help="as `token list` shows it")


def _audit(commands: Commands) -> None:
    audit = _family(commands, "audit", "Work with the audit trail.")
    verify = _command(audit, "verify", "audit:verify", "Check the trail. Exits 1 if it is broken.")
    source = verify.add_mutually_exclusive_group()
    source.add_argument("file", nargs="?", help="check this export instead, without a database")
    source.add_argument(
        "--against",
        metavar="PATH",
        nargs="+",
        action="extend",
        help="also compare with what a feed's receiver has kept, in files or folders",
    )
    verify.add_argument("--public-key", metavar="FILE", help="accept signatures of this key only")
    # The web process runs this for "Verify now".
    verify.add_argument("--for-check", help=argparse.SUPPRESS)
    export = _command(audit, "export", "audit:export", "Write the trail to standard output.")
    export.add_argument("--format", choices=["jsonl", "csv"], default="jsonl")
    export.add_argument("--search", dest="q", metavar="TEXT")
    for name in ("action", "actor", "agent", "tool", "decision", "owner", "run"):
        export.add_argument(f"--{name}")
    for name in ("since", "until"):
        export.add_argument(f"--{name}", metavar="DATE", help="a day in UTC, which is included")
    _command(audit, "key", "offline:key", "Print the public key that signs seals and exports.")
    for name, text in (
        ("erase", "Erase a thread's content everywhere. It cannot be undone."),
        ("hold", "Keep a thread from being erased, pruned or deleted."),
        ("release", "End a thread's legal hold."),
    ):
        keeping = _command(audit, name, f"erasure:{name}", text)
        keeping.add_argument("--thread", required=True, type=UUID, metavar="ID")
        keeping.add_argument("--reason", required=True, metavar="TEXT", help="it stays on record")


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port. Give a number from 1 to 65535.")
    return int(text)


def _days(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= 36500):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of days from 1 to 36500.")
    return int(text)
