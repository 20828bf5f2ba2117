from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from interlock.accounts import access
from interlock.database import prepared
from interlock.models import Person, Token
from interlock.protocol import group_lists, values
from interlock.protocol.errors import NotFound


@prepared.query
def _tokens(digest: str) -> QuerySet[Token]:
    tokens = Token.objects.filter(digest=digest, person__is_active=True)
    may_enter = Q(person__roles__len__gt=0) | Q(person__is_service=True)
    return tokens.filter(may_enter).select_related("person").annotate(database_time=Now())


def find_token(secret: str) -> Token | None:
    """It may have expired."""
    return prepared.first(_tokens(Token.digest_of(secret)))


def list_people(person: Person, *, search: str = "") -> QuerySet[Person]:
    access.require(access.may_manage(person), "managing people needs the admin role")
    return Person.objects.filter(is_service=False, username__icontains=search).annotate(
        token_count=Count("tokens"),
        is_from_provider=Exists(SocialAccount.objects.filter(user=OuterRef("pk"))),
        has_second_factor=Exists(Authenticator.objects.filter(user=OuterRef("pk"))),
    )


def get_person(person: Person, person_id: int) -> Person:
    found = list_people(person).filter(pk=person_id).first()
    if found is None:
        raise NotFound("There is no such person.")
    return found


def is_from_provider(person: Person) -> bool:
    return bool(SocialAccount.objects.filter(user=person).exists())


def named(typed: str) -> Person | None:
    return Person.objects.filter(username__iexact=typed).first()


def as_shown(person: Person) -> dict[str, str]:
    """The parts of a person's page, which its forms send back to say what the admin saw."""
    second_factors = [str(each.pk) for each in Authenticator.objects.filter(user=person)]
    standing = [person.is_active, person.session_epoch, person.roles, person.groups]
    return {
        "email": person.email,
        "roles": ", ".join(sorted(person.roles)),
        "groups": group_lists.write(person.groups),
        "access": values.digest([standing, second_factors]),
    }


def account_named(name: str, among: QuerySet[Person] | None = None) -> Person:
    """A person or a service."""
    accounts = Person.objects.all() if among is None else among
    if (found := accounts.filter(username__iexact=values.storable(name)).first()) is None:
        raise NotFound(
            f"There is no person called {name}. Add them with `interlock user add`, "
            "or a service with `interlock service add`."
        )
    return found
