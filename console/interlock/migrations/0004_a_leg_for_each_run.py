from django.db import migrations

ONE_EACH = """
INSERT INTO interlock_leg
    (id, run_id, created_at, stream_modes, stream_subgraphs, metadata, strategy, ended_at, ending)
SELECT id, id, created_at, '{}', false, '{}', 'enqueue',
    CASE WHEN is_over THEN status_at END, CASE WHEN is_over THEN status ELSE '' END
FROM interlock_run, LATERAL (SELECT status NOT IN ('queued', 'running', 'cancelling')) AS t(is_over)
"""


class Migration(migrations.Migration):
    dependencies = [("interlock", "0003_agent_server")]
    operations = [migrations.RunSQL([ONE_EACH], ["DELETE FROM interlock_leg"])]
