import time
from argparse import Namespace

import psycopg
from django.core.management import call_command

from interlock import config
from interlock.actions import people
from interlock.graphs import checkpoints

# An arbitrary key for Postgres's advisory locks.
_MIGRATION_LOCK = 0x1E7E7101


def run(options: Namespace) -> None:
    with psycopg.connect(config.database_url(), autocommit=True) as lock:
        # Polled: CREATE INDEX CONCURRENTLY would wait for ever on a statement that waits here.
        while lock.execute("SELECT WHERE pg_try_advisory_lock(%s)", [_MIGRATION_LOCK]).rowcount < 1:
            time.sleep(0.2)
        call_command("migrate", verbosity=0)
        call_command("createcachetable", verbosity=0)
        checkpoints.create_tables(config.database_url())
        if options.first_admin and (made := people.add_first_admin()):
            print("Sign in with these. The password is shown only this once.")
            print("  Username: {}\n  Password: {}".format(*made))
