import uuid

import django.db.models.deletion
import django.db.models.functions.datetime
import django.db.models.functions.text
from django.db import migrations, models

import interlock.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("interlock", "0020_policy_warnings"),
    ]

    operations = [
        migrations.CreateModel(
            name="Preview",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("value", interlock.models.fields.ExactJson(default=None)),
                ("problem", interlock.models.fields.AnyText()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="vote",
            name="message",
            field=interlock.models.fields.AnyText(db_default="", default=""),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                django.db.models.functions.text.Left("tool", 100),
                models.F("closed_at"),
                condition=models.Q(
                    ("status", "decided"),
                    ("grant", None),
                    ("kind", "tool_call"),
                    models.Q(("closed_by__startswith", "the rule "), _negated=True),
                ),
                name="review_precedents",
            ),
        ),
        migrations.AddField(
            model_name="preview",
            name="review",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="preview",
                to="interlock.review",
            ),
        ),
    ]
