from django.db import migrations, models

import interlock.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("interlock", "0019_policy_limits_and_grants"),
    ]

    operations = [
        migrations.AddField(
            model_name="worker",
            name="policy_warnings",
            field=interlock.models.fields.ExactJson(null=True),
        ),
        migrations.AddIndex(
            model_name="ruling",
            index=models.Index(fields=["created_at"], name="ruling_order"),
        ),
    ]
