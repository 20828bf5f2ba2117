from django.db import models

from interlock.models.fields import AnyText, ExactJson, Record
from interlock.models.people import Person
from interlock.models.reviews import Review
from interlock.models.runs import Run
from interlock.protocol.rules import Judgement, Terms, Then


class Rulebook(models.Model):
    """The rules of one version of `interlock.toml`. A call keeps the version that first met it."""

    digest = models.TextField(primary_key=True)
    rules = ExactJson()

    def __str__(self) -> str:
        return self.digest


class Ruling(Record):
    """The rules' verdict on one call with these arguments, which is not asked for again."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="rulings", db_index=False)
    call_key = models.TextField()
    # How often the call had been settled as not having happened.
    rerun = models.PositiveIntegerField()
    tool = AnyText()
    # The arguments as the conditions saw them, and a digest of them before they were masked.
    facts = ExactJson()
    digest = models.TextField()
    rulebook = models.TextField()
    then = models.TextField()
    rule = models.TextField()
    terms = ExactJson()
    error = AnyText()
    # An approval that was given before the call had this key, and that no other call may use.
    approval = models.OneToOneField(Review, models.CASCADE, null=True, related_name="used_by")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["run", "call_key", "rerun", "digest"], name="ruled_once"
            )
        ]

    @property
    def judgement(self) -> Judgement:
        terms = [Terms(**each) for each in self.terms]
        return Judgement(then=Then(self.then), rule=self.rule, terms=terms, error=self.error)


class Vote(Record):
    """One person's approval of one version of a review that has a rule."""

    review = models.ForeignKey(Review, models.CASCADE, related_name="votes", db_index=False)
    version = models.PositiveIntegerField()
    person = models.ForeignKey(Person, models.PROTECT, related_name="+")
    edited = models.BooleanField()
    # The places in the review's terms of those that it counts towards.
    counts_for = ExactJson()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["review", "version", "person"], name="one_vote_each")
        ]
