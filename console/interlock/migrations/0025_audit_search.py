from django.db import migrations

# What a search reads. A detail that would take long to index is replaced by a mark, and is read
# only when a search finds that mark.
TEXT = """
CREATE FUNCTION interlock_audit_text(
    action text, owner text, actor text, agent text, tool text, detail text
) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT upper(
        action || E'\\n' || owner || E'\\n' || coalesce(actor, '') || E'\\n' || agent || E'\\n'
        || left(tool, 1000) || E'\\n'
        || CASE WHEN octet_length(detail) > 32768 THEN 'QZXJQVZ' ELSE detail END
    )
$$
"""
CLOSING = "action IN ('review.decided', 'review.expired', 'review.withdrawn')"
INDEXES = [
    f"CREATE INDEX audit_closings ON interlock_auditentry (seq) WHERE {CLOSING}",
    f"CREATE INDEX audit_closings_by_time ON interlock_auditentry (at) WHERE {CLOSING}",
    "CREATE INDEX audit_by_decision ON interlock_auditentry (decision, seq) WHERE decision <> ''",
    "CREATE INDEX audit_by_tool ON interlock_auditentry (left(tool, 100)) WHERE tool <> ''",
]


class Migration(migrations.Migration):
    dependencies = [("interlock", "0024_sightings")]
    operations = [migrations.RunSQL([TEXT, *INDEXES])]
