import time
from argparse import Namespace
from typing import Any

import psycopg
from django.core.management import call_command
from django.db import DatabaseError
from psycopg.sql import SQL, Identifier

from interlock.accounts import people
from interlock.audit import text_index
from interlock.conf import variables
from interlock.database import connections
from interlock.protocol.errors import SetupError
from interlock.runs.store import vector_table
from interlock.runtime.langgraph.persistence import tables

# An arbitrary key for Postgres's advisory locks.
_MIGRATION_LOCK = 0x1E7E7101


def run(options: Namespace) -> None:
    with connections.connect(variables.database_url()) as lock:
        # Polled: CREATE INDEX CONCURRENTLY would wait for ever on a statement that waits here.
        while lock.execute("SELECT WHERE pg_try_advisory_lock(%s)", [_MIGRATION_LOCK]).rowcount < 1:
            time.sleep(0.2)
        try:
            call_command("migrate", verbosity=0)
            call_command("createcachetable", verbosity=0)
            tables.create_tables(variables.database_url())
            vector_table.create_if_enabled()
            if not text_index.create_if_possible():
                print(text_index.MISSING)
            if options.grant:
                _grant(lock, options.grant)
        except (DatabaseError, psycopg.Error) as error:
            cause = str(error).partition("\n")[0]
            raise SetupError(
                f"The migration failed: {cause}. Run it as the tables' owner."
            ) from None
        if options.first_admin and (made := people.add_first_admin()):
            print("Sign in with these. The password is shown only this once.")
            print("  Username: {}\n  Password: {}".format(*made))


def _grant(database: psycopg.Connection[Any], role: str) -> None:
    """Only a table's owner can switch its triggers off, so this role is held to them."""
    if not database.execute("SELECT FROM pg_roles WHERE rolname = %s", [role]).rowcount:
        raise SetupError(f"There is no database role {role!r}. Create it first.")
    if database.execute("SELECT WHERE pg_has_role(%s, current_user, 'MEMBER')", [role]).rowcount:
        raise SetupError(f"{role!r} could act as the tables' owner. Use a role of its own.")
    [(schema,)] = database.execute("SELECT current_schema")
    statements = """
        GRANT USAGE ON SCHEMA {schema} TO {role};
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {role};
        GRANT USAGE ON ALL SEQUENCES IN SCHEMA {schema} TO {role};
        GRANT EXECUTE ON FUNCTION interlock_erase_entries TO {role};
        REVOKE UPDATE, DELETE, TRUNCATE, TRIGGER ON interlock_auditentry FROM {role}
    """
    database.execute(SQL(statements).format(schema=Identifier(schema), role=Identifier(role)))
