import django.db.models.functions.datetime
from django.db import migrations, models

import interlock.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("interlock", "0026_erasure"),
    ]

    operations = [
        migrations.CreateModel(
            name="Feed",
            fields=[
                ("key", models.TextField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
                ("is_traces", models.BooleanField(default=False)),
                (
                    "wanted_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("seq", models.BigIntegerField(default=0)),
                (
                    "hash",
                    models.TextField(
                        default="0000000000000000000000000000000000000000000000000000000000000000"
                    ),
                ),
                ("seal_id", models.BigIntegerField(default=0)),
                ("sent_at", models.DateTimeField(null=True)),
                ("restarted_at", models.DateTimeField(null=True)),
                ("claim", models.UUIDField(null=True)),
                (
                    "due_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("failures", models.PositiveIntegerField(default=0)),
                ("error", models.TextField(default="")),
                ("room", models.PositiveIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Seal",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("signature", models.TextField(unique=True)),
                ("seq", models.BigIntegerField()),
                ("record", interlock.models.fields.ExactJson()),
            ],
        ),
    ]
