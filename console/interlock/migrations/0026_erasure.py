import uuid

import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models

import interlock.models.fields

# What an erased entry keeps: ids, the names of people and rules, and numbers.
KEPT = """
    again allowed approvers attempt bulk by_effect_id by_run_id call due_at edited_by effect_id
    effects_not_undone expires_at from grant_id granted_by group idle_days kind messages needs
    person policy preview repeat_of review_id revision rule rules run_ids schedule_id
    seen_seconds shown still_needed stop_confirmed thread_id times token_id try type used uses
    version via waited_seconds with_decision worker
"""

# Postgres refuses to read JSON that has \u0000 or half a surrogate pair. So the backslashes of such
# escapes are first swapped for DEL, which a detail holds only as an escape.
REMAINDER = rf"""
CREATE FUNCTION interlock_remainder(detail text) RETURNS text LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT '{{' || coalesce(
        string_agg('"' || name || '":' || replace(value::text, chr(127), E'\\'), ',' ORDER BY place), ''
    ) || '}}'
    FROM json_each(
        replace(replace(detail, E'\\\\', chr(127) || chr(127)), E'\\u', chr(127) || 'u')::json
    ) WITH ORDINALITY AS member (name, value, place)
    WHERE name = ANY ('{{{",".join(KEPT.split())}}}'::text[]);
END
"""

# Its names are bound as it is created, so a caller's search path and temporary tables do not count.
# It erases only what an erasure entry names, and only of the runs or the thread that it names.
ERASE = r"""
CREATE FUNCTION interlock_erase_entries(erasure bigint) RETURNS void LANGUAGE sql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT set_config('interlock.erasing', 'on', true);
    WITH said AS MATERIALIZED (
        SELECT replace(replace(detail, E'\\\\', ''), E'\\u', '')::json AS detail
        FROM interlock_auditentry WHERE seq = erasure AND action = 'thread.erased'
    )
    UPDATE interlock_auditentry AS entry
    SET detail = interlock_remainder(entry.detail), salt = '', erased_by = erasure
    WHERE seq = ANY (ARRAY(SELECT json_object_keys(detail -> 'entries')::bigint FROM said))
        AND seq < erasure AND erased_by IS NULL AND action <> 'thread.erased'
        AND (
            run_id IN (SELECT json_array_elements_text(detail -> 'run_ids')::uuid FROM said)
            OR action = 'thread.updated'
            AND strpos(entry.detail, (SELECT detail ->> 'thread_id' FROM said)) > 0
        );
    SELECT set_config('interlock.erasing', 'off', true);
END
"""

# The setting counts only for the table's owner, who could as well switch the trigger off.
LET_ERASURE_PASS = """
CREATE OR REPLACE FUNCTION interlock_refuse_audit_change() RETURNS trigger LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_OP = 'UPDATE' AND current_setting('interlock.erasing', true) = 'on'
        AND pg_has_role((SELECT relowner FROM pg_class WHERE oid = TG_RELID), 'USAGE')
    THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION USING MESSAGE = 'The audit trail is append-only: ' || TG_OP || ' is refused';
END $$
"""

ONLY_IF_GRANTED = "REVOKE EXECUTE ON FUNCTION interlock_erase_entries FROM PUBLIC"


class Migration(migrations.Migration):
    dependencies = [
        ("interlock", "0025_audit_search"),
    ]

    operations = [
        migrations.AddField(
            model_name="auditentry",
            name="erased_by",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="thread",
            name="erased_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="verification",
            name="erased",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.CreateModel(
            name="LegalHold",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("placed_by", models.TextField(null=True)),
                ("reason", interlock.models.fields.AnyText()),
                (
                    "thread",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="hold",
                        to="interlock.thread",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.RunSQL([REMAINDER, ERASE, LET_ERASURE_PASS, ONLY_IF_GRANTED]),
    ]
