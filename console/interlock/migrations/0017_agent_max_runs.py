from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("interlock", "0016_endpoints")]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="max_runs",
            field=models.PositiveIntegerField(db_default=None, null=True),
        ),
    ]
