import os
import shutil
import uuid
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection, transaction

from interlock import config
from interlock.actions import people as people_actions
from interlock.actions import workers
from interlock.local import parts, services
from interlock.protocol.states import Role
from tests.support import rows
from tests.support.console import PASSWORD, PROJECT, ROLES, Bench, Console


def pytest_unconfigure():
    shutil.rmtree(config.data_dir(), ignore_errors=True)


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """pytest-django asks for this before it creates the test database."""
    lock = os.open(config.make_data_dir() / "parts.lock", os.O_CREAT | os.O_RDWR)
    postgres, redis = services.postgres(lock), services.redis(lock)
    try:
        for part, ready in (postgres, services.postgres_is_ready), (redis, services.redis_is_ready):
            part.start()
            part.wait_until(ready)
        yield
    finally:
        parts.stop([postgres, redis], 10)


def empty_tables():
    """Only the table's owner can do this, by switching the audit trigger off."""
    tables = [model._meta.db_table for model in apps.get_app_config("interlock").get_models()]
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("ALTER TABLE interlock_auditentry DISABLE TRIGGER append_only")
        cursor.execute(f"TRUNCATE {', '.join(tables)} CASCADE")
        cursor.execute("ALTER TABLE interlock_auditentry ENABLE ALWAYS TRIGGER append_only")


def populate():
    rows.forget_seal()
    workers.publish(rows.catalogue().agents)
    workers.beat(uuid.uuid4(), name="w:1", catalogue=rows.catalogue(), ready=True, slots=1)
    added = {
        name: people_actions.add_person(name, roles=[Role(role)], password=PASSWORD)
        for name, role in ROLES.items()
    }
    return SimpleNamespace(**added)


@pytest.fixture
def people(db):
    """A person for each role, and a worker's agents, in a transaction that is rolled back."""
    return populate()


@pytest.fixture
def committed(django_db_setup, django_db_blocker):
    """As `people`, but with real commits. `transactional_db` could not empty the audit table."""
    with django_db_blocker.unblock():
        try:
            yield populate()
        finally:
            empty_tables()


@pytest.fixture(scope="session")
def console(tmp_path_factory):
    """Shared by the tests that leave it whole."""
    with Console(tmp_path_factory.mktemp("console"), INTERLOCK_SECRET_KEY=uuid.uuid4().hex) as up:
        yield up


@pytest.fixture
def bench(tmp_path):
    made = Bench(tmp_path / "bench")
    yield made
    made.touch("release")


@pytest.fixture(scope="session")
def ruled(tmp_path_factory):
    """A console with rules. ana, rosa and remy are in finance, and nico is a manager."""
    config = PROJECT.with_name("rules_project") / "langgraph.json"
    with Console(tmp_path_factory.mktemp("ruled"), config) as up:
        up.command("user", "add", "nico", "--role", "reviewer", "--group", "managers")
        up.tokens["nico"] = up.command("token", "create", "nico").stdout.strip()
        up.sql(
            "UPDATE interlock_person SET groups = '{finance}' WHERE username = ANY(%s)",
            ["ana", "rosa", "remy"],
        )
        yield up
