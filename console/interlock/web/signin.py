from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from django.http import HttpRequest

from interlock import live
from interlock.actions.people import record_session
from interlock.models import Person
from interlock.queries.people import known_name


class Adapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def add_message(self, *args: object, **kwargs: object) -> None:
        """The page already shows who is signed in."""

    def login(self, request: HttpRequest, user: Person) -> None:
        self._record(request, "person.signed_in", user, user.username)
        super().login(request, user)

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        # An unknown name is not recorded: it is often a password, typed into the wrong field.
        name = known_name(credentials.get("username", "")) or "an unknown name"
        self._record(request, "person.sign_in_failed", None, name)

    def logout(self, request: HttpRequest) -> None:
        person = request.user
        super().logout(request)
        if isinstance(person, Person):
            self._record(request, "person.signed_out", person, person.username)
            live.person_changed(person.pk)

    def _record(self, request: HttpRequest, action: str, person: Person | None, name: str) -> None:
        record_session(action, person=person, name=name, address=self.get_client_ip(request))
