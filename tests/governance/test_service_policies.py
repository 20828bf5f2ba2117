"""Which `interlock.toml` governs a service."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from interlock.accounts import services
from interlock.governance.rules import overview, projects, versions
from interlock.governance.rules.projects import Folder
from interlock.models import Agent, AuditEntry, Subscription
from interlock.policy import idle, reading
from interlock.protocol.agent_info import AgentInfo
from interlock.protocol.control import Catalogue
from interlock.protocol.errors import NotFound, SetupError
from interlock.runs import workers
from tests.support import rows

# Containers of different projects have the same path.
SHOP = Folder("/project/interlock.toml", ["billing"])
OFFICE = Folder("/project/interlock.toml", ["broken"])
DOOR, OTHER_DOOR = Folder("/door/interlock.toml", []), Folder("/other/interlock.toml", [])
NAMING = "\n[agents.payroll]\nmax_pending = 5"
SERVING = '\n[mcp.bank]\ncommand = ["bank"]\nservices = ["pay*"]'
DENY = '[[rules]]\nname = "never"\ntool = "pay"\nthen = "deny"\n'


def text_of(calls, more=""):
    return f"[budgets]\ntool_calls = {calls}{more}"


def save(folder, text, replaces=None):
    """As a worker does, with a file that is a day old."""
    at, before = timezone.now() - timedelta(days=1), replaces and versions.digest_of(replaces)
    versions.offer(versions.Saved(text=text, at=at, replaces=before), folder, "w:2", lambda: True)


def serve(folder):
    about = {"name": "w:3", "catalogue": Catalogue([], {}, []), "ready": True, "slots": 1}
    workers.beat(uuid.uuid4(), project_id=projects.find(folder).pk, **about)


def budget():
    return Agent.objects.get(name="payroll").budgets["tool_calls"]


@pytest.mark.parametrize("folder", [SHOP, DOOR])
def test_a_new_service_has_the_whole_policy_at_once(people, folder):
    notify = '[[notify]]\nname = "hook"\nwebhook = "https://example.com/"\n'
    notify += 'secret = "INTERLOCK_NOTIFY_SECRET"\n'
    save(
        folder,
        f'{DENY}{notify}[tools.pay]\nmask = ["iban"]\n[agents.payroll.budgets]\ntool_calls=3',
    )
    services.add_service("payroll")
    assert [rule.name for rule in versions.of_agent("payroll").policy.rules] == ["never"]
    assert (Agent.objects.get(name="payroll").masks, budget()) == ({"pay": ["iban"]}, 3)
    assert Subscription.objects.get(agent="payroll").destination == "hook"
    loaded = AuditEntry.objects.filter(action="policy.loaded").latest("seq")
    assert loaded.detail["agents"] == ["payroll"]
    [current] = overview.in_force(people.rosa)
    assert current.agents == [*folder.graphs, "payroll"]


@pytest.mark.parametrize("folder", [SHOP, DOOR])
def test_a_service_follows_its_file_and_not_an_old_copy(people, folder):
    services.add_service("payroll")
    seen = []
    for calls, replaces in (1, None), (2, None), (1, None), (1, text_of(2)):
        save(folder, text_of(calls), replaces)
        seen.append(budget())
    versions.apply_to_project(text_of(2), folder, "interlock policy apply")
    assert [*seen, budget()] == [1, 2, 2, 1, 2]


@pytest.mark.parametrize(
    ("own", "other"), [(SHOP, OFFICE), (SHOP, DOOR), (DOOR, SHOP), (DOOR, OTHER_DOOR)]
)
def test_another_project_gets_a_service_only_when_it_is_moved(people, own, other):
    save(own, text_of(1))
    services.add_service("payroll")
    save(other, text_of(2, NAMING))
    versions.apply_to_project(text_of(3, NAMING), other, "interlock policy apply")
    assert budget() == 1
    services.move("payroll", other)
    save(own, text_of(4))
    assert budget() == 3
    assert AuditEntry.objects.get(action="service.moved").agent == "payroll"


def test_a_service_cannot_be_moved_to_a_file_that_no_worker_has_loaded(people):
    services.add_service("payroll")
    with pytest.raises(NotFound, match="No worker has loaded"):
        services.move("payroll", DOOR)


@pytest.mark.parametrize(("more", "calls"), [(NAMING, 1), (SERVING, 1), ("", 2)])
def test_a_new_service_goes_to_the_file_that_names_it_or_else_one_in_use(people, more, calls):
    save(SHOP, text_of(1, more))
    save(OFFICE, text_of(2))
    save(DOOR, text_of(3))
    serve(OFFICE)
    services.add_service("payroll")
    assert budget() == calls


def test_a_project_keeps_its_services_when_it_moves_or_gains_a_graph(people):
    save(DOOR, text_of(1))
    services.add_service("payroll")
    for folder in Folder(SHOP.policy_path, []), SHOP:
        save(folder, text_of(1))
    save(SHOP, text_of(2))
    assert budget() == 2


def test_a_service_gets_the_version_that_an_earlier_release_stored(people):
    rows.set_policy(text_of(7))
    services.add_service("payroll")
    assert budget() == 7


def test_an_old_copy_in_a_projects_first_worker_does_not_reach_its_services(people):
    rows.set_policy(text_of(1))
    rows.set_policy(text_of(2))
    save(SHOP, text_of(1))
    services.add_service("payroll")
    assert budget() == 2


def test_no_service_misses_a_save_that_races_with_its_adding(committed):
    def alone(function, *args):
        try:
            function(*args)
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        for number in range(1, 9):
            adding = pool.submit(alone, services.add_service, f"s{number}")
            pool.submit(alone, save, DOOR, text_of(number)).result()
            adding.result()
            assert Agent.objects.get(name=f"s{number}").budgets["tool_calls"] == number


def test_a_graph_cannot_take_the_name_of_a_service(people):
    services.add_service("payroll")
    with pytest.raises(SetupError, match="'Payroll' has the name of a service"):
        workers.publish([AgentInfo(name="Payroll"), AgentInfo(name="new")])
    assert not Agent.objects.filter(name__in=["Payroll", "new"]).exists()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (DENY, None),
        (DENY + 'agent = "payroll"\nwhen = "args.sum > 1"', None),
        ('[tools.pay]\neffect = "irreversible"\n[tools."*"]\nmask = ["iban"]', None),
        ("[agents.payroll.budgets]\ntool_calls = 1\n[agents.later]\nmax_pending = 1", None),
        (DENY + 'agent = "shop"', "matches no tool"),
        (DENY.replace("pay", "ship") + 'agent = "payrol"', "matches no agent"),
        ('[tools.ship]\nmask = ["adress"]', "not an argument"),
    ],
)
def test_only_what_cannot_be_meant_for_a_service_is_called_idle(text, complaint):
    found = idle.warnings(reading.parse(text, "f"), ["shop"], {"ship": {"address"}}, ["payroll"])
    assert [complaint in warning for warning in found] == ([True] if complaint else [])
