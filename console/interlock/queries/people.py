from interlock.models import Person, Token


def by_token(secret: str) -> Person | None:
    return Person.objects.filter(tokens__digest=Token.digest_of(secret), is_active=True).first()
