from django.db import models

from interlock.models.fields import ExactJson, Record
from interlock.models.people import Person
from interlock.models.reviews import Review

# The actions of audit entries: a sighting, and a value that was masked later in a stored card.
SHOWN, MASKED = "review.shown", "review.masked"
# They are no steps of a run.
ABOUT_SIGHTINGS = (SHOWN, MASKED)


class Sighting(Record):
    """A version of a card was on a person's screen, for the first time at `created_at`."""

    review = models.ForeignKey(Review, models.CASCADE, related_name="sightings")
    person = models.ForeignKey(Person, models.PROTECT, related_name="+")
    version = models.PositiveIntegerField()
    # The audit entry with the card as they last had it, and what tells that card from others.
    seq = models.BigIntegerField()
    mark = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["review", "person", "version"], name="sighted_once")
        ]


class CardPart(Record):
    """A part of a card as it was shown, stored once for all who saw the same.

    Audit entries hold only its digest, so that it can be masked and pruned.
    """

    review = models.ForeignKey(Review, models.CASCADE, related_name="shown_parts")
    name = models.TextField()
    blocks = ExactJson()
    salt = models.TextField()
    digest = models.TextField()
