import uuid

import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models

import interlock.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("interlock", "0022_usage"),
    ]

    operations = [
        migrations.AddField(
            model_name="delivery",
            name="handed_by",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="delivery",
            name="handed_to",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.CreateModel(
            name="Comment",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("author", models.TextField()),
                ("text", interlock.models.fields.AnyText()),
                ("decision", models.TextField(default="")),
                (
                    "review",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="comments",
                        to="interlock.review",
                    ),
                ),
            ],
            options={
                "ordering": ["created_at", "id"],
            },
        ),
        migrations.CreateModel(
            name="Handover",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("handed_by", models.TextField()),
                (
                    "holder",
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
                        related_name="handover",
                        to="interlock.review",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
