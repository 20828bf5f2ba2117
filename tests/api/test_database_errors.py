"""A database that fails while an answer is being put together."""

import pytest
from django.db import connection

from interlock.accounts.people import create_token
from interlock.governance.rules import rulebooks
from tests.support import rows


def test_a_connection_that_is_lost_in_a_fields_query_is_an_outage(client, people, monkeypatch):
    def lose_connection(*_):
        with connection.cursor() as cursor:
            cursor.execute("DO $$ BEGIN RAISE admin_shutdown; END $$")

    [review] = rows.waiting(people.otto)
    headers = {"x-api-key": create_token("rosa")}
    monkeypatch.setattr(rulebooks, "tally", lose_connection)
    answer = client.get(f"/api/v1/reviews/{review.pk}", headers=headers)
    assert answer.status_code == 503
    assert answer.json()["detail"].startswith("The database is not answering")


def test_another_error_in_a_field_is_not_blamed_on_the_database(client, people, monkeypatch):
    [review] = rows.waiting(people.otto)
    monkeypatch.setattr(rulebooks, "tally", lambda *_: 1 / 0)
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        client.get(f"/api/v1/reviews/{review.pk}", headers={"x-api-key": create_token("rosa")})
