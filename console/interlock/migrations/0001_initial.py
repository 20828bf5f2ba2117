import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.functions
import django.db.models.deletion
import django.db.models.functions.datetime
import django.db.models.functions.text
import pgtrigger.compiler
import pgtrigger.migrations
from django.conf import settings
from django.db import migrations, models

import interlock.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Agent",
            fields=[
                ("name", models.TextField(primary_key=True, serialize=False)),
                ("position", models.PositiveIntegerField()),
                ("description", interlock.models.fields.AnyText()),
                ("revision", models.TextField()),
                ("error", interlock.models.fields.AnyText()),
                ("tools", interlock.models.fields.ExactJson()),
                ("compensable", interlock.models.fields.ExactJson()),
                ("budgets", interlock.models.fields.ExactJson()),
                ("masks", interlock.models.fields.ExactJson()),
                ("outline", interlock.models.fields.ExactJson()),
                ("takes_messages", models.BooleanField()),
                ("examples", interlock.models.fields.ExactJson()),
                ("notice", interlock.models.fields.AnyText()),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("number", models.PositiveIntegerField()),
                ("worker", models.TextField()),
                ("revision", models.TextField()),
                ("versions", interlock.models.fields.ExactJson()),
                ("model", interlock.models.fields.AnyText(default="")),
                ("model_calls", models.PositiveIntegerField(default=0)),
                ("tokens", models.PositiveBigIntegerField(default=0)),
                ("lease_expires_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("typing", interlock.models.fields.AnyText(default="")),
                ("terminating_at", models.DateTimeField(null=True)),
                ("killing_at", models.DateTimeField(null=True)),
                ("ending", models.TextField(default="")),
                ("stop_confirmed", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Stop",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("agent", models.TextField(unique=True)),
                ("actor", models.TextField()),
                ("reason", interlock.models.fields.AnyText()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Verification",
            fields=[
                ("whole", models.BooleanField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("entries", models.BigIntegerField()),
                ("problem", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("name", models.TextField()),
                (
                    "agents",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), size=None
                    ),
                ),
                ("warnings", interlock.models.fields.ExactJson(default=list)),
                (
                    "heartbeat_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("slots", models.PositiveIntegerField()),
                ("ready", models.BooleanField(default=False)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Person",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                (
                    "last_login",
                    models.DateTimeField(blank=True, null=True, verbose_name="last login"),
                ),
                ("username", models.CharField(max_length=150, unique=True)),
                ("email", models.EmailField(blank=True, max_length=254)),
                ("is_active", models.BooleanField(default=True)),
                (
                    "roles",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                (
                    "groups",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("time_zone", models.TextField(default="UTC")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        django.db.models.functions.text.Lower("username"),
                        name="one_person_per_name",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("seq", models.BigIntegerField(primary_key=True, serialize=False)),
                ("version", models.PositiveSmallIntegerField()),
                ("at", models.DateTimeField()),
                ("action", models.TextField()),
                ("owner", models.TextField()),
                ("actor", models.TextField(null=True)),
                ("run_id", models.UUIDField(null=True)),
                ("agent", models.TextField()),
                ("tool", models.TextField()),
                ("decision", models.TextField()),
                ("detail", interlock.models.fields.ExactJson()),
                ("salt", models.TextField()),
                ("detail_digest", models.TextField()),
                ("previous_hash", models.TextField()),
                ("hash", models.TextField()),
            ],
            options={
                "indexes": [
                    models.Index(fields=["run_id", "seq"], name="audit_by_run"),
                    models.Index(fields=["action", "seq"], name="audit_by_action"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Effect",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("call_key", models.TextField()),
                ("place", models.TextField(default="")),
                ("namespace", interlock.models.fields.AnyText()),
                ("tool", interlock.models.fields.AnyText()),
                ("args", interlock.models.fields.ExactJson()),
                ("digest", models.TextField()),
                ("kind", models.TextField()),
                ("container", models.BooleanField(default=False)),
                ("status", models.TextField(default="started")),
                ("entry", models.TextField()),
                ("tries", models.PositiveIntegerField(default=0)),
                ("paused", models.BooleanField(default=False)),
                ("result_format", models.TextField(default="")),
                ("result", models.BinaryField(default=b"")),
                ("error", interlock.models.fields.AnyText(default="")),
                ("doubts", models.PositiveIntegerField(default=0)),
                ("in_doubt", models.BooleanField(default=False)),
                ("timeouts", models.PositiveIntegerField(default=0)),
                (
                    "held_calls",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), default=list, size=None
                    ),
                ),
                ("unseen", models.BooleanField(default=False)),
                ("compensated", models.BooleanField(default=False)),
                (
                    "attempt",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="effects",
                        to="interlock.attempt",
                    ),
                ),
                (
                    "outer",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="inner",
                        to="interlock.effect",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("agent", models.TextField()),
                ("requester_name", models.TextField()),
                ("title", interlock.models.fields.AnyText()),
                ("input", interlock.models.fields.ExactJson(default=None)),
                ("status", models.TextField(default="queued")),
                ("status_owner", models.TextField(default="human")),
                (
                    "status_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("output", interlock.models.fields.ExactJson(default=None)),
                ("error", interlock.models.fields.AnyText(default="")),
                ("trace", interlock.models.fields.AnyText(default="")),
                ("stop_confirmed", models.BooleanField(null=True)),
                ("rewound_from", models.DateTimeField(null=True)),
                ("step", interlock.models.fields.AnyText(default="")),
                ("step_at", models.DateTimeField(null=True)),
                ("repeats", models.PositiveIntegerField(default=0)),
                ("masks", interlock.models.fields.ExactJson(default=dict)),
                ("budgets", interlock.models.fields.ExactJson(default=dict)),
                ("tool_calls", models.PositiveIntegerField(default=0)),
                ("model_calls", models.PositiveIntegerField(default=0)),
                ("tokens", models.PositiveBigIntegerField(default=0)),
                ("active_time", models.FloatField(default=0)),
                (
                    "compensates",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="compensation_runs",
                        to="interlock.effect",
                    ),
                ),
                (
                    "requester",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Review",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("kind", models.TextField()),
                ("status", models.TextField(default="pending")),
                ("version", models.PositiveIntegerField(default=1)),
                ("interrupt_id", models.TextField()),
                ("shape", models.TextField()),
                ("position", models.PositiveIntegerField()),
                ("of", models.PositiveIntegerField()),
                ("namespace", interlock.models.fields.AnyText()),
                ("call_key", models.TextField(db_index=True)),
                ("tool", interlock.models.fields.AnyText()),
                ("args", interlock.models.fields.ExactJson(default=None)),
                ("call_digest", models.TextField()),
                ("effect_kind", models.TextField()),
                ("description", interlock.models.fields.AnyText()),
                ("value", interlock.models.fields.ExactJson(default=None)),
                ("schema", interlock.models.fields.ExactJson(default=None)),
                ("problem", interlock.models.fields.AnyText()),
                (
                    "allowed",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), size=None
                    ),
                ),
                ("digest", models.TextField()),
                ("decision_type", models.TextField(default="")),
                ("decision_message", interlock.models.fields.AnyText(default="")),
                ("decision_args", interlock.models.fields.ExactJson(default=None)),
                ("decision_value", interlock.models.fields.ExactJson(default=None)),
                ("closed_by", models.TextField(default="")),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "attempt",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reviews",
                        to="interlock.attempt",
                    ),
                ),
                (
                    "effect",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reviews",
                        to="interlock.effect",
                    ),
                ),
                (
                    "repeat_of",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="interlock.effect",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="reviews",
                        to="interlock.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("key", models.TextField()),
                ("namespace", interlock.models.fields.AnyText()),
                ("role", interlock.models.fields.AnyText()),
                ("name", interlock.models.fields.AnyText()),
                ("text", interlock.models.fields.AnyText()),
                ("is_error", models.BooleanField()),
                ("tool_calls", interlock.models.fields.ExactJson()),
                (
                    "step_at",
                    models.DateTimeField(
                        db_default=django.contrib.postgres.functions.TransactionNow()
                    ),
                ),
                ("active", models.BooleanField(default=True)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="interlock.run",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="effect",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="effects",
                to="interlock.run",
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="attempts",
                to="interlock.run",
            ),
        ),
        migrations.CreateModel(
            name="Thread",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("agent", models.TextField()),
                (
                    "creator",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "rewind_to",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="interlock.message",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("placeholder", models.TextField()),
                ("value", interlock.models.fields.ExactJson()),
                (
                    "thread",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="interlock.thread",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="thread",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="runs",
                to="interlock.thread",
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="thread",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="messages",
                to="interlock.thread",
            ),
        ),
        migrations.AddField(
            model_name="effect",
            name="thread",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="effects",
                to="interlock.thread",
            ),
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("digest", models.TextField(unique=True)),
                ("label", interlock.models.fields.AnyText(default="")),
                (
                    "person",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Veto",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("call_key", models.TextField()),
                ("repeat", models.PositiveIntegerField()),
                (
                    "rejection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="vetoes",
                        to="interlock.review",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="vetoes",
                        to="interlock.run",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(fields=["status", "created_at", "id"], name="review_queue"),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="review",
            trigger=pgtrigger.compiler.Trigger(
                name="decided_once",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition="WHEN (NOT (OLD.\"status\" = 'pending'))",
                    func="RAISE EXCEPTION 'pgtrigger: Cannot update rows from % table', TG_TABLE_NAME;",
                    hash="115c8bf5deb5bc6d00a2e8797c1a385557652b60",
                    operation="UPDATE",
                    pgid="pgtrigger_decided_once_a187d",
                    table="interlock_review",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(
                fields=("run", "number"), name="attempts_are_numbered"
            ),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)),
                fields=("run",),
                name="one_open_attempt_per_run",
            ),
        ),
        migrations.AddConstraint(
            model_name="secret",
            constraint=models.UniqueConstraint(
                fields=("thread", "placeholder"), name="masked_once"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["created_at", "id"], name="run_order"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["status", "created_at", "id"], name="run_order_by_status"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status__in", ["running", "waiting", "cancelling"])),
                fields=("thread",),
                name="one_active_run_per_thread",
            ),
        ),
        pgtrigger.migrations.AddTrigger(
            model_name="run",
            trigger=pgtrigger.compiler.Trigger(
                name="follow_transitions",
                sql=pgtrigger.compiler.UpsertTriggerSql(
                    condition='WHEN (OLD."status" IS DISTINCT FROM (NEW."status"))',
                    func="\n                    IF concat_ws('>', OLD.status, NEW.status, NEW.status_owner) NOT IN ('queued>running>executor', 'queued>cancelled>human', 'queued>cancelled>policy', 'queued>failed>executor', 'queued>failed>policy', 'running>queued>executor', 'running>waiting>workflow', 'running>waiting>policy', 'running>waiting>executor', 'running>succeeded>workflow', 'running>failed>model', 'running>failed>workflow', 'running>failed>policy', 'running>failed>executor', 'running>cancelling>human', 'running>cancelling>policy', 'waiting>queued>human', 'waiting>queued>policy', 'waiting>cancelled>human', 'waiting>cancelled>policy', 'waiting>failed>executor', 'waiting>failed>policy', 'cancelling>cancelled>executor')\n                    THEN RAISE EXCEPTION USING MESSAGE = concat(\n                        NEW.status_owner, ' may not move a run: ', OLD.status, ' to ', NEW.status\n                    );\n                    END IF;\n                    RETURN NEW;\n                ",
                    hash="fbb29925f745e97ea024c2be7730de7f48e34415",
                    operation="UPDATE",
                    pgid="pgtrigger_follow_transitions_efe64",
                    table="interlock_run",
                    when="BEFORE",
                ),
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(
                condition=models.Q(("active", True)), fields=("thread", "key"), name="said_once"
            ),
        ),
        migrations.AddIndex(
            model_name="effect",
            index=models.Index(fields=["created_at", "id"], name="effect_order"),
        ),
        migrations.AddIndex(
            model_name="effect",
            index=models.Index(fields=["thread", "digest"], name="identical_effects"),
        ),
        migrations.AddConstraint(
            model_name="effect",
            constraint=models.UniqueConstraint(
                fields=("thread", "call_key"), name="one_effect_per_call"
            ),
        ),
        migrations.AddConstraint(
            model_name="veto",
            constraint=models.UniqueConstraint(fields=("run", "call_key"), name="vetoed_once"),
        ),
    ]
