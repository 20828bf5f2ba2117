"""LangGraph's tables in the tests' own database, which only Django's migrations have filled."""

import json

from django.db import connection
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.store.postgres import PostgresStore


def create():
    """In the test's transaction."""
    with connection.cursor() as cursor:
        for statement in (*PostgresSaver.MIGRATIONS, *PostgresStore.MIGRATIONS):
            cursor.execute(statement.replace("CONCURRENTLY", ""))


def insert(prefix, key, value):
    """As an agent of an earlier release did, which noted no writer."""
    with connection.cursor() as cursor:
        statement = "INSERT INTO store (prefix, key, value) VALUES (%s, %s, %s)"
        cursor.execute(statement, [prefix, key, json.dumps(value)])
