import hashlib
from datetime import datetime

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from interlock.models.fields import AnyText, Record


class Person(AbstractBaseUser):
    """Services have their accounts here too, so that none has the name of a person."""

    username = models.CharField(max_length=150, unique=True)
    email = models.EmailField(blank=True)
    is_active = models.BooleanField(default=True)
    roles = ArrayField(models.TextField(), default=list)
    groups = ArrayField(models.TextField(), default=list)
    time_zone = models.TextField(default="UTC")
    # Raised to end all their sessions for good.
    session_epoch = models.PositiveIntegerField(default=0, db_default=0)
    # An agent that runs elsewhere. It has tokens, and no role.
    is_service = models.BooleanField(default=False, db_default=False)

    USERNAME_FIELD = "username"
    objects = BaseUserManager["Person"]()

    class Meta:
        constraints = [
            # The audit trail names people, so "Rita" must not pass for "rita".
            models.UniqueConstraint(Lower("username"), name="one_person_per_name"),
            # A password that starts with "!" is Django's mark for none.
            models.CheckConstraint(
                condition=models.Q(is_service=False)
                | models.Q(roles=[], groups=[], password__startswith="!"),
                name="services_are_no_people",
            ),
        ]

    def get_session_auth_hash(self) -> str:
        """What each session is bound to: the password, as in Django, and the epoch."""
        of_password = super().get_session_auth_hash()
        return f"{of_password}:{self.session_epoch}" if self.session_epoch else of_password


class Token(Record):
    """An API token. It is random and long, so a fast hash is enough to hide it."""

    PREFIX = "ilk_"

    person = models.ForeignKey(Person, models.CASCADE, related_name="tokens")
    digest = models.TextField(unique=True)
    label = AnyText(default="")
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)

    @property
    def read_at(self) -> datetime:
        """By the database's clock, where `accounts.directory.find_token` has read it."""
        return getattr(self, "database_time", None) or timezone.now()

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= self.read_at

    @staticmethod
    def digest_of(secret: str) -> str:
        return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
