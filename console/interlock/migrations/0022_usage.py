from decimal import Decimal

import django.db.models.deletion
from django.db import migrations, models

import interlock.models.fields

# Earlier releases counted a run's tokens without their model, direction or time.
_COUNT_EARLIER_TOKENS = """
    INSERT INTO interlock_runusage (
        run_id, hour, agent, model, currency, cost,
        tokens, input_tokens, output_tokens, cached_tokens, estimated_tokens
    )
    SELECT id, date_trunc('hour', created_at, 'UTC'), agent, '', '', 0, tokens, 0, 0, 0, 0
    FROM interlock_run WHERE tokens > 0
"""


class Migration(migrations.Migration):
    dependencies = [
        ("interlock", "0021_previews_and_reasons"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="cost",
            field=models.DecimalField(
                db_default=0, decimal_places=12, default=Decimal("0"), max_digits=36
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="currency",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="run",
            name="exchanges",
            field=interlock.models.fields.ExactJson(db_default=models.Value("{}"), default=dict),
        ),
        migrations.AddField(
            model_name="run",
            name="priced_tokens",
            field=models.PositiveBigIntegerField(db_default=0, default=0),
        ),
        migrations.CreateModel(
            name="HourUsage",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("hour", models.DateTimeField()),
                ("agent", models.TextField()),
                ("model", interlock.models.fields.AnyText()),
                ("currency", models.TextField()),
                ("cost", models.DecimalField(decimal_places=12, max_digits=36)),
                ("tokens", models.PositiveBigIntegerField()),
                ("input_tokens", models.PositiveBigIntegerField()),
                ("output_tokens", models.PositiveBigIntegerField()),
                ("cached_tokens", models.PositiveBigIntegerField()),
                ("estimated_tokens", models.PositiveBigIntegerField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("hour", "agent", "model", "currency"), name="hour_usage_summed_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="RunUsage",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("hour", models.DateTimeField()),
                ("agent", models.TextField()),
                ("model", interlock.models.fields.AnyText()),
                ("currency", models.TextField()),
                ("cost", models.DecimalField(decimal_places=12, max_digits=36)),
                ("tokens", models.PositiveBigIntegerField()),
                ("input_tokens", models.PositiveBigIntegerField()),
                ("output_tokens", models.PositiveBigIntegerField()),
                ("cached_tokens", models.PositiveBigIntegerField()),
                ("estimated_tokens", models.PositiveBigIntegerField()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="interlock.run",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["hour"], name="run_usage_by_hour")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("run", "hour", "model", "currency"), name="run_usage_counted_once"
                    )
                ],
            },
        ),
        migrations.RunSQL(_COUNT_EARLIER_TOKENS, migrations.RunSQL.noop),
    ]
