"""Makes the table in which LangGraph's store keeps vectors.

Unlike the one that LangGraph would make, it takes vectors of any length. So `interlock migrate` can
make it without knowing the project, and a project can change its model.
"""

from django.db import ProgrammingError, connection, transaction

# An arbitrary key for Postgres's advisory locks.
_LOCK = 0x1E7E7102
_CREATE = """
CREATE TABLE store_vectors (
    prefix text NOT NULL,
    key text NOT NULL,
    field_name text NOT NULL,
    embedding vector,
    created_at timestamptz DEFAULT CURRENT_TIMESTAMP,
    updated_at timestamptz DEFAULT CURRENT_TIMESTAMP,
    PRIMARY KEY (prefix, key, field_name),
    FOREIGN KEY (prefix, key) REFERENCES store (prefix, key) ON DELETE CASCADE
);
-- LangGraph would go on finding an item by a field that its new value no longer has.
CREATE OR REPLACE FUNCTION interlock_forget_vectors() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM store_vectors WHERE prefix = OLD.prefix AND key = OLD.key;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER forget_vectors AFTER UPDATE OF value ON store
FOR EACH ROW EXECUTE FUNCTION interlock_forget_vectors()
"""
_ABSENT = (
    '"store.index" needs the pgvector extension, which this Postgres lacks. Install it on the '
    "database's server and restart the workers. For its private Postgres, `interlock up` fetches "
    "it when it starts."
)
_NOT_ALLOWED = (
    '"store.index" needs the pgvector extension and a table, which this database role may not '
    "create. Have a superuser run CREATE EXTENSION vector in Interlock's database. Then run "
    "`interlock migrate` as usual, and restart the workers."
)


def prepare() -> str:
    """For a project that has an index. Returns why it cannot be used, if it cannot."""
    if not _finds("SELECT FROM pg_available_extensions WHERE name = 'vector'"):
        return _ABSENT
    try:
        _create()
    except ProgrammingError:
        return _NOT_ALLOWED
    return ""


def create_if_enabled() -> None:
    """Only where somebody has enabled pgvector: each restore of the database will need it too."""
    if _finds("SELECT WHERE to_regtype('vector') IS NOT NULL"):
        _create()


@transaction.atomic
def _create() -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
        if not _finds("SELECT WHERE to_regclass('store_vectors') IS NOT NULL"):
            cursor.execute("CREATE EXTENSION IF NOT EXISTS vector")
            cursor.execute(_CREATE)


def _finds(query: str) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(query)
        return bool(cursor.rowcount)
