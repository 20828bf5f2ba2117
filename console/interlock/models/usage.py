from django.db import models

from interlock.models.fields import AnyText
from interlock.models.runs import Run


class Counts(models.Model):
    """What one model has used in one hour. It holds no content, so pruning leaves it."""

    id = models.BigAutoField(primary_key=True)
    hour = models.DateTimeField()
    agent = models.TextField()
    # Empty if nothing named it.
    model = AnyText()
    # Empty if these tokens are unpriced.
    currency = models.TextField()
    cost = models.DecimalField(max_digits=36, decimal_places=12)
    # Earlier releases counted only this, and not the input and the output.
    tokens = models.PositiveBigIntegerField()
    input_tokens = models.PositiveBigIntegerField()
    output_tokens = models.PositiveBigIntegerField()
    # A part of the input.
    cached_tokens = models.PositiveBigIntegerField()
    estimated_tokens = models.PositiveBigIntegerField()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.model} at {self.hour}"


class RunUsage(Counts):
    """Written under its run's lock, so that runs never wait for each other to be counted."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)

    class Meta:
        indexes = [models.Index(fields=["hour"], name="run_usage_by_hour")]
        constraints = [
            models.UniqueConstraint(
                fields=["run", "hour", "model", "currency"], name="run_usage_counted_once"
            )
        ]


class HourUsage(Counts):
    """The sum over all runs for an hour that is past, so that totals need not read every run."""

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["hour", "agent", "model", "currency"], name="hour_usage_summed_once"
            )
        ]
