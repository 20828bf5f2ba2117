from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Now

from interlock.models.fields import AnyText, ExactJson, Record
from interlock.models.people import Person
from interlock.models.reviews import Review
from interlock.models.runs import Run
from interlock.protocol.rules import Judgement, Terms, Then


class PolicyVersion(models.Model):
    """One text of `interlock.toml`, from when it came into force for these agents."""

    number = models.AutoField(primary_key=True)
    created_at = models.DateTimeField(db_default=Now())
    text = AnyText()
    digest = models.TextField(db_index=True)
    rulebook = models.TextField()
    agents = ArrayField(models.TextField())
    # The worker that found it, or the command that stored it.
    source = models.TextField()
    # Set if it came into force for a project's services.
    project_id = models.IntegerField(null=True)

    def __str__(self) -> str:
        return f"Version {self.number}"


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
    over_limit = AnyText(default="", db_default="")
    # An approval that was given before the call had this key, and that no other call may use.
    approval = models.OneToOneField(Review, models.CASCADE, null=True, related_name="used_by")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["run", "call_key", "rerun", "digest"], name="ruled_once"
            )
        ]
        indexes = [models.Index(fields=["created_at"], name="ruling_order")]

    @property
    def judgement(self) -> Judgement:
        terms = [Terms(**each) for each in self.terms]
        return Judgement(
            then=Then(self.then),
            rule=self.rule,
            terms=terms,
            error=self.error,
            over_limit=self.over_limit,
        )


class LimitUse(Record):
    """What one call has taken of a rule's limit. It has no foreign keys, so that deleting a run
    buys no room."""

    # A digest of the rule and of what it counts, and one that adds whose limit it is.
    basis = models.TextField()
    scope = models.TextField()
    amount = models.DecimalField(max_digits=700, decimal_places=350)
    run_id = models.UUIDField()
    call_key = models.TextField()
    # The key of the model's proposal, or without one a digest of the call.
    asked_as = models.TextField()
    # Null while the call has not come to the guard.
    effect_id = models.UUIDField(null=True, db_index=True)
    kept_until = models.DateTimeField(db_index=True)

    class Meta:
        indexes = [models.Index(fields=["scope", "created_at"], name="limit_window")]


class Vote(Record):
    """One person's approval of one version of a review that has a rule."""

    review = models.ForeignKey(Review, models.CASCADE, related_name="votes", db_index=False)
    version = models.PositiveIntegerField()
    person = models.ForeignKey(Person, models.PROTECT, related_name="+")
    edited = models.BooleanField()
    # The places in the review's terms of those that it counts towards.
    counts_for = ExactJson()
    message = AnyText(default="", db_default="")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["review", "version", "person"], name="one_vote_each")
        ]
