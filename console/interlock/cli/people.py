import getpass
import sys
from argparse import Namespace

from django.db import transaction

from interlock.accounts import directory, people, second_factors
from interlock.cli.output import moment, table
from interlock.protocol.errors import Invalid
from interlock.protocol.states import Role


def add(options: Namespace) -> None:
    password = _password(options)
    if password is None and sys.stdin.isatty():
        password = getpass.getpass("Password (empty for API tokens only): ") or None
        if password and password != getpass.getpass("Again: "):
            raise Invalid("The two passwords differ. Nobody was added.")
    person = people.add_person(
        options.name,
        roles=[Role(name) for name in options.role or [Role.REQUESTER]],
        groups=options.group or (),
        email=options.email or "",
        password=password,
    )
    print(f"Added {person.username} as {', '.join(person.roles)}.")
    if password is None:
        print(f"They cannot sign in until: interlock user set {person.username} --new-password")
    _show(options, password)


def change(options: Namespace) -> None:
    password = _password(options)
    changes = (options.role, options.group, options.email, options.active, password) != (None,) * 5
    if not (changes or options.reset_totp):
        raise Invalid("Nothing to change. See `interlock user set --help`.")
    # Hashing is slow, and Postgres ends a transaction that stands idle.
    hashed = None if password is None else people.hash_password(password)
    with transaction.atomic():
        person = people.lock(options.name)
        if changes:
            person = people.change_person(
                options.name,
                roles=options.role and [Role(name) for name in options.role],
                groups=options.group,
                email=options.email,
                password_hash=hashed,
                active=options.active,
            )
        if options.reset_totp:
            second_factors.reset(options.name)
    state = ", ".join(person.roles) if person.is_active else "deactivated"
    print(f"{person.username} is {state or 'without a role'}.")
    if options.reset_totp:
        print("Their two-step sign-in is off until they set it up again.")
    _show(options, password)


def token(options: Namespace) -> None:
    print(people.create_token(options.name, label=options.label, expires=options.expires))


def list_tokens(options: Namespace) -> None:
    owner = directory.account_named(options.name)
    rows = [
        [
            str(each.pk),
            each.label,
            moment(each.created_at),
            moment(each.last_used_at),
            "expired" if each.is_expired else moment(each.expires_at),
        ]
        for each in owner.tokens.order_by("created_at")
    ]
    headings = ["ID", "LABEL", "CREATED", "LAST USED", "EXPIRES"]
    print(*(table(headings, rows) if rows else [f"{owner.username} has no tokens."]), sep="\n")


def revoke_token(options: Namespace) -> None:
    print(f"Revoked a token of {people.revoke_token(options.id, by=None).username}.")


def _password(options: Namespace) -> str | None:
    if options.new_password:
        return people.new_password()
    if options.password_stdin:
        return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
    return None


def _show(options: Namespace, password: str | None) -> None:
    if options.new_password:
        print(f"Password: {password}")
