import shutil
import uuid
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection, transaction
from django.test.utils import setup_databases, teardown_databases

from interlock.accounts.people import add_person
from interlock.conf import variables
from interlock.protocol.states import Role
from interlock.runs import workers
from interlock.system import garbage_collection
from tests.support import environments, gated_console, rows, stores
from tests.support.console import PASSWORD, ROLES, Bench
from tests.support.consoles import Consoles, project

# The fixtures below that give a console which many files share.
SHARED_CONSOLES = ("kit", "ruled", "forms", "browsed", "truth", "gated")


def pytest_addoption(parser):
    older = " or ".join(environments.PINS)
    parser.addoption("--langgraph", help=f"run the agents on {older}, or with this Python")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Tests that share a console, or a file, run in one process and one after the other.

    Those with a console come first. The quick ones then fill whichever process is free.
    """
    if chosen := config.getoption("langgraph"):
        older = environments.minor_version(chosen)
        items[:] = [
            item for item in items if all(m.args[0] <= older for m in item.iter_markers("since"))
        ]
    groups = {}
    for item in items:
        shared = [name for name in SHARED_CONSOLES if name in item.fixturenames]
        group = shared[0] if shared else f"{item.path.parent.name}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
        groups.setdefault(group, []).append(item)

    def rank(group):
        has_console = any("consoles" in item.fixturenames for item in groups[group])
        return group not in SHARED_CONSOLES, not has_console

    items[:] = [item for group in sorted(groups, key=rank) for item in groups[group]]


def pytest_configure(config):
    config.addinivalue_line("markers", "since(version, feature): an older --langgraph omits it")
    garbage_collection.collect_less_often()


def pytest_collection_finish():
    garbage_collection.settle()


def pytest_unconfigure():
    shutil.rmtree(variables.data_dir(), ignore_errors=True)


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """pytest-django asks for this before it creates the test database."""
    with stores.running():
        yield


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment, django_db_blocker, django_db_modify_db_settings):
    """pytest-django's own makes no database if all chosen tests use `committed`, and none `db`."""
    with django_db_blocker.unblock():
        made = setup_databases(verbosity=0, interactive=False, serialized_aliases=set())
    yield
    with django_db_blocker.unblock():
        teardown_databases(made, verbosity=0)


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
        name: add_person(name, roles=[Role(role)], password=PASSWORD)
        for name, role in ROLES.items()
    }
    return SimpleNamespace(**added)


@pytest.fixture
def people(db):
    """A person for each role, and a worker's agents, in a transaction that is rolled back."""
    # This one spans the whole test, and so sits idle while pages are rendered and compared.
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
    return populate()


@pytest.fixture
def committed(django_db_setup, django_db_blocker):
    """As `people`, but with real commits. `transactional_db` could not empty the audit table."""
    with django_db_blocker.unblock():
        try:
            yield populate()
        finally:
            empty_tables()


@pytest.fixture
def bench(tmp_path_factory):
    """With a short path, so that a card shows it in a field of one line."""
    made = Bench(tmp_path_factory.mktemp("bench"))
    yield made
    made.touch("release")


@pytest.fixture(params=["sync", "async"])
def form(request):
    return request.param


@pytest.fixture
def work(bench):
    return {"bench": str(bench.folder)}


@pytest.fixture(scope="session")
def consoles(tmp_path_factory, pytestconfig):
    version = pytestconfig.getoption("langgraph")
    made = Consoles(tmp_path_factory, version and environments.python_with(version))
    yield made
    made.stop_shared()


@pytest.fixture
def console(kit):
    """Folders and files that need another console override this."""
    return kit


@pytest.fixture
def kit(consoles):
    return consoles.shared("kit", project("project"), INTERLOCK_SECRET_KEY=uuid.uuid4().hex)


@pytest.fixture
def browsed(consoles):
    """Its inbox is emptied after each test."""
    return consoles.shared("browsed", project("project"))


@pytest.fixture
def forms(consoles):
    """Its project has a graph in each form that LangGraph offers."""
    return consoles.shared("forms", project("forms_project"))


@pytest.fixture
def truth(consoles):
    """Its project has one agent in each form in which people write it."""
    return consoles.shared("truth", project("truth_project"))


@pytest.fixture(scope="session")
def gateway_project(tmp_path_factory):
    with gated_console.project_in(tmp_path_factory.mktemp("gateway-project")) as made:
        yield made


@pytest.fixture
def gated(consoles, gateway_project):
    """Its project has rules and MCP servers, and no graphs."""
    folder, _ = gateway_project
    return consoles.shared("gated", folder, gated_console.prepare, **gated_console.VARIABLES)


@pytest.fixture
def ruled(consoles):
    """Its project has rules. ana, rosa and remy are in finance, and nico is a manager."""

    def add_groups(console):
        console.command("user", "add", "nico", "--role", "reviewer", "--group", "managers")
        console.tokens["nico"] = console.command("token", "create", "nico").stdout.strip()
        console.sql(
            "UPDATE interlock_person SET groups = '{finance}' WHERE username = ANY(%s)",
            ["ana", "rosa", "remy"],
        )

    return consoles.shared("ruled", project("rules_project"), add_groups)
