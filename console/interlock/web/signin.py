from allauth.account.adapter import DefaultAccountAdapter
from django.http import HttpRequest

from interlock import live


class Adapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(self, *args: object, **kwargs: object) -> None:
        """The page already shows who is signed in."""

    def logout(self, request: HttpRequest) -> None:
        person_id = request.user.pk
        super().logout(request)
        if person_id is not None:
            live.person_changed(person_id)
