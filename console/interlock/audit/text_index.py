"""The index that keeps a search as fast in a long trail as in a short one.

It needs pg_trgm, which comes with Postgres. Where that is missing or forbidden, a search finds the
same entries by reading them all.
"""

from django.db import NotSupportedError, OperationalError, ProgrammingError, connection

# New entries wait in a list that is sorted into the index when it is full. The append that fills
# it does that under the chain's lock, so it is an eighth of its usual size.
_CREATE = """
    CREATE INDEX CONCURRENTLY audit_text ON interlock_auditentry USING gin (
        interlock_audit_text(action, owner, actor, agent, tool, detail) {schema}.gin_trgm_ops
    ) WITH (gin_pending_list_limit = 512)
"""
MISSING = (
    "The Postgres extension pg_trgm could not be enabled, so searching a long audit trail will be "
    "slow. Have a superuser run CREATE EXTENSION pg_trgm, and then run `interlock migrate` again."
)


def create_if_possible() -> bool:
    """Whether the index is there now. Entries can be appended while it is built."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT FROM pg_index WHERE indexrelid = to_regclass('audit_text') AND indisvalid"
        )
        if cursor.rowcount:
            return True
        try:
            cursor.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
            cursor.execute(
                "SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'pg_trgm'"
            )
            [(schema,)] = cursor.fetchall()
            # A build that was interrupted leaves an index that is never used.
            cursor.execute("DROP INDEX IF EXISTS audit_text")
            cursor.execute(_CREATE.format(schema=schema))
        except (NotSupportedError, OperationalError, ProgrammingError):
            return False
        # Postgres picks the index only once it knows which words are rare.
        cursor.execute("ANALYZE interlock_auditentry")
    return True
