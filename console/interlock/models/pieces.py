from django.contrib.postgres.fields import ArrayField
from django.db import models

from interlock.models.runs import Thread


class Piece(models.Model):
    """Part of the large values of a thread: see `protocol/pieces.py`. It is never changed."""

    pk = models.CompositePrimaryKey("thread_id", "digest")
    thread = models.ForeignKey(Thread, models.CASCADE, related_name="+", db_index=False)
    digest = models.BinaryField()
    content = models.BinaryField()
    holes = ArrayField(models.IntegerField())
    fillings = ArrayField(models.BinaryField())

    def __str__(self) -> str:
        return bytes(self.digest).hex()
