import uuid

import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models

import interlock.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("interlock", "0018_pieces"),
    ]

    operations = [
        migrations.CreateModel(
            name="PolicyVersion",
            fields=[
                ("number", models.AutoField(primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("text", interlock.models.fields.AnyText()),
                ("digest", models.TextField(db_index=True)),
                ("rulebook", models.TextField()),
                (
                    "agents",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), size=None
                    ),
                ),
                ("source", models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name="agent",
            name="policy",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="review",
            name="over_limit",
            field=interlock.models.fields.AnyText(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="review",
            name="rulebook",
            field=models.TextField(db_default=None, null=True),
        ),
        migrations.AddField(
            model_name="ruling",
            name="over_limit",
            field=interlock.models.fields.AnyText(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="worker",
            name="policy_error",
            field=interlock.models.fields.AnyText(db_default="", default=""),
        ),
        migrations.AlterField(
            model_name="agent",
            name="budgets",
            field=interlock.models.fields.ExactJson(default=dict),
        ),
        migrations.AlterField(
            model_name="agent",
            name="masks",
            field=interlock.models.fields.ExactJson(default=dict),
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("tool", interlock.models.fields.AnyText()),
                ("pinned", interlock.models.fields.ExactJson()),
                ("uses", models.PositiveIntegerField(null=True)),
                ("used", models.PositiveIntegerField(default=0)),
                ("expires_at", models.DateTimeField()),
                ("revoked_by", models.TextField(default="")),
                (
                    "granter",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "review",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="made_grant",
                        to="interlock.review",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="grants",
                        to="interlock.run",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="review",
            name="grant",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="covered",
                to="interlock.grant",
            ),
        ),
        migrations.CreateModel(
            name="LimitUse",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("basis", models.TextField()),
                ("scope", models.TextField()),
                ("amount", models.DecimalField(decimal_places=350, max_digits=700)),
                ("run_id", models.UUIDField()),
                ("call_key", models.TextField()),
                ("asked_as", models.TextField()),
                ("effect_id", models.UUIDField(db_index=True, null=True)),
                ("kept_until", models.DateTimeField(db_index=True)),
            ],
            options={
                "indexes": [models.Index(fields=["scope", "created_at"], name="limit_window")],
            },
        ),
        migrations.AddIndex(
            model_name="grant",
            index=models.Index(fields=["created_at", "id"], name="grant_order"),
        ),
    ]
