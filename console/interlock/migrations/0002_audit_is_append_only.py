from django.db import migrations

# ENABLE ALWAYS keeps the trigger on under session_replication_role = replica.
APPEND_ONLY = """
CREATE FUNCTION interlock_refuse_audit_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING MESSAGE = 'The audit trail is append-only: ' || TG_OP || ' is refused';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON interlock_auditentry
    FOR EACH STATEMENT EXECUTE FUNCTION interlock_refuse_audit_change();
ALTER TABLE interlock_auditentry ENABLE ALWAYS TRIGGER append_only;
"""


class Migration(migrations.Migration):
    dependencies = [("interlock", "0001_initial")]
    operations = [migrations.RunSQL([APPEND_ONLY])]
