"""Sets Django up for a command, once its database is known to answer."""

import argparse
import logging
import os
import socket

import django
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from interlock.conf import logs, redis_address, variables
from interlock.local import checks
from interlock.protocol.errors import SetupError


def prepare(options: argparse.Namespace) -> None:
    checks.database_answers()
    redis_address.options()
    if options.handler.startswith("serve:"):
        variables.make_secret_key()
    if options.handler == "migrate:run":
        # Building an index takes as long as its table is large.
        os.environ["INTERLOCK_STATEMENT_SECONDS"] = "0"
    if options.handler == "serve:web":
        _allow_host(options.host)
    os.environ["DJANGO_SETTINGS_MODULE"] = "interlock.settings"
    django.setup()
    logging.captureWarnings(logs.are_json())
    if options.handler != "migrate:run":
        migrations = MigrationExecutor(connection)
        if migrations.migration_plan(migrations.loader.graph.leaf_nodes()):
            raise SetupError("The database's tables are not up to date. Run `interlock migrate`.")
        connection.close()


def _allow_host(host: str) -> None:
    names = [f"[{host}]" if ":" in host else host, socket.gethostname()]
    os.environ["INTERLOCK_ALLOWED_HOSTS"] = ",".join([variables.text("ALLOWED_HOSTS"), *names])
