from django.db import models

from interlock.models.fields import AnyText, Record
from interlock.models.people import Person
from interlock.models.reviews import Review


class Comment(Record):
    """What a person wrote on a card. No model reads it."""

    review = models.ForeignKey(Review, models.CASCADE, related_name="comments")
    author = models.TextField()
    # Masked.
    text = AnyText()
    # For a note: the type of the decision or the vote that it came with.
    decision = models.TextField(default="")

    class Meta:
        ordering = ["created_at", "id"]


class Handover(Record):
    """Who is looking after a card. Others may still decide it."""

    review = models.OneToOneField(Review, models.CASCADE, related_name="handover")
    holder = models.ForeignKey(Person, models.PROTECT, related_name="+")
    handed_by = models.TextField()
