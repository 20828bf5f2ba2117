import html
import re
import uuid

import pytest
from django.utils.html import strip_tags

from interlock.accounts.services import add_service
from interlock.governance.calls import guard
from interlock.governance.reviews import deciding
from interlock.governance.rules import suggestions
from interlock.models import PolicyVersion
from interlock.policy import reading
from interlock.runs import workers
from tests.support import rows

LIMITED = """when = "args.amount < 10"
then = "allow"
limit = { sum = "amount", at_most = 20, per = "1h" }"""
DRAFT = '[[rules]]\r\nname = "new"\r\ntool = "transfer"\r\n'


@pytest.fixture
def page(client, people):
    client.force_login(people.aldo)

    def text(path, status=200, **posted):
        answer = client.post(path, posted) if posted else client.get(path)
        assert answer.status_code == status
        return html.unescape(answer.text)

    return text


def pay(people, *amounts):
    attempt = rows.running(people.otto)
    for amount in amounts:
        guard.begin(attempt, rows.begin(f"pay-{amount}", amount=amount))


def decided(people, count, body=None, **changes):
    fields = {"effect_kind": "undeclared"} | changes
    for review in rows.waiting(people.otto, *(rows.call(f"c{n}", **fields) for n in range(count))):
        deciding.decide(person=people.rosa, review_id=review.pk, body=body or {"type": "approve"})


def test_a_rule_is_shown_in_words_with_its_matches_and_its_use(page, people):
    rows.set_rule(LIMITED)
    pay(people, 9, 8, 7, 500)
    shown = page("/rules")
    assert "Allow calls of transfer when <code>args.amount < 10</code>." in shown
    for words in ("<b>3</b> calls", "1 went to review", "one agent has used is 17"):
        assert words in shown


def test_a_broken_file_is_announced(page):
    error = "interlock.toml is not valid TOML."
    workers.beat(
        uuid.uuid4(),
        name="w:2",
        catalogue=rows.catalogue(),
        ready=True,
        slots=1,
        policy_error=error,
    )
    for path in ("/rules", "/agents"):
        assert f"{error} The last good version stays in force." in page(path)


def test_a_version_shows_what_it_changed_as_text(client, page):
    rows.set_rule('then = "review"')
    rows.set_rule('then = "deny" # <b>')
    shown = client.get(f"/rules/versions/{PolicyVersion.objects.latest('number').number}").text
    changed = [strip_tags(line) for _, line in re.findall("<(del|ins)>(.*?)</\\1>", shown)]
    assert changed == ["then = &quot;review&quot;", "then = &quot;deny&quot; # &lt;b&gt;"]


def test_a_version_that_only_adds_a_service_names_the_one_in_force(page):
    rows.set_rule('then = "review"')
    first = PolicyVersion.objects.get().number
    assert "the same text" not in page("/rules")
    add_service("shop")
    assert f"from adding a service, with the same text as version {first}<" in page("/rules")


def test_a_draft_is_tried_with_its_limits_and_changes_nothing(page, people):
    pay(people, 9, 8, 7, 500)
    shown = page("/rules/draft", text=DRAFT + LIMITED)
    assert "3 of 4 calls would have changed" in shown
    assert '1 approval (over its limit) ("new")' in shown
    assert not PolicyVersion.objects.exists()


def test_a_draft_with_a_mistake_comes_back_whole(page):
    shown = page("/rules/draft", 422, text=f'{DRAFT}then = "alow"')
    assert ("Did you mean 'allow'" in shown, 'then = "alow"</textarea>' in shown) == (True, True)


def test_a_draft_cannot_guess_at_a_masked_value(page, people):
    rows.set_policy('[tools.transfer]\nmask = ["amount"]')
    pay(people, 411111)
    for guess in ("> 400000", "< 400000"):
        shown = page("/rules/draft", text=f'{DRAFT}then = "deny"\nwhen = "args.amount {guess}"')
        assert ("0 of 0 calls" in shown, "masked values in 1 more call" in shown) == (True, True)


def test_a_tool_that_is_always_approved_gets_a_rule_that_matches_only_it(page, people):
    decided(people, 10, tool='pay*"')
    [found] = suggestions.find(people.rosa)
    [rule] = reading.parse(found.text, "interlock.toml").rules
    assert (rule.tools, rule.then, rule.limit.at_most) == (['pay[*]"'], "allow", 20)
    assert found.text in page("/rules")
    rows.set_policy(found.text)
    assert suggestions.find(people.rosa) == []


@pytest.mark.parametrize(
    "doubt",
    [
        lambda people: decided(people, 1, {"type": "reject"}),
        lambda people: decided(people, 1, {"type": "edit", "args": {"amount": 1}}),
        lambda people: decided(people, 1, effect_kind="irreversible"),
        lambda people: rows.set_policy('[tools."t*"]\neffect = "irreversible"'),
        lambda people: rows.set_rule('then = "review"'),
    ],
)
def test_any_doubt_ends_a_suggestion(people, doubt):
    decided(people, 10)
    assert len(suggestions.find(people.rosa)) == 1
    doubt(people)
    assert suggestions.find(people.rosa) == []
