import pytest

from interlock.conf import project
from interlock.policy import reading
from interlock.protocol.budgets import Budgets
from interlock.protocol.errors import SetupError

POLICY = """
[tools."pay_*"]
effect = "irreversible"
timeout = "1m 30s"

[tools.pay_test]
effect = "idempotent"

[budgets]
tokens = 1_000

[agents."bill*"]
max_runs = 5

[agents."bill*".budgets]
active_time = "2h"
"""


def test_exact_names_win_and_agents_override_budgets(tmp_path):
    (tmp_path / "langgraph.json").write_text('{"graphs": {"a": "a:b"}}')
    (tmp_path / "interlock.toml").write_bytes(("\ufeff" + POLICY.replace("\n", "\r\n")).encode())
    policy = project.policy_of(tmp_path / "langgraph.json")
    assert policy.for_tool("pay_test") == {"effect": "idempotent", "timeout": 90}
    assert policy.for_tool("other") == {}
    assert policy.budgets_of("billing") == Budgets(tokens=1000, active_time=7200)
    assert (policy.max_runs_of("billing"), policy.max_runs_of("other")) == (5, None)


@pytest.mark.parametrize("name", ["少額\u3000返金", "می\u200cشود", "10\u00a0€", "👩\u200d💻 only"])
def test_a_rule_may_be_named_in_any_script(name):
    text = f'[[rules]]\nname = "{name}"\ntool = "pay"\nthen = "deny"'
    assert [rule.name for rule in reading.parse(text, "interlock.toml").rules] == [name]


def test_spaces_around_a_masked_name_do_not_unmask_it():
    text = '[tools.pay]\nmask = [" card", "to.iban\\u00a0"]'
    assert reading.parse(text, "interlock.toml").masks == {"pay": ["card", "to.iban"]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[tools.pay]\nmask = ["card", " "]', "line 2: tools.pay.mask: .*one line of text"),
        ('[[rules]]\nname = "two\\u2028lines"', "one line"),
        ("[tools.pay]\n\nefect = 1\n", "line 3: tools.pay.efect: .* Did you mean 'effect'"),
        ('[tools.pay]\neffect = "readonly"', "line 2: .* Did you mean 'read_only'"),
        ('[tools.pay]\ntimeout = "30 seconds"', 'line 2: .* like "500ms", "30s"'),
        ("[tools.pay]\ntimeout = 30", 'has no unit. Write it like "30s"'),
        ('[tools.pay]\nreconcile = "check"', "file.py:function"),
        ("[budget]\ntokens = 1", "line 1: budget: .* Did you mean 'budgets'"),
        ('[budgets]\ntokens = "2M"', "whole number"),
        ("[budgets]\ntool_calls = true", "whole number"),
        ("[agents.a]\ntool_calls = 1", "agents.a.tool_calls: .* budgets"),
        ("[agents.a]\nmax_runs = 0", "line 2: agents.a.max_runs: Write a number from 1"),
        ("tools = 1", "must be a table"),
        ("[tools.pay\n", "not valid TOML.*line 1"),
        ('[rules]\nthen = "deny"', "two brackets"),
    ],
)
def test_a_mistake_is_given_a_place_and_a_suggestion(text, words):
    with pytest.raises(SetupError, match=f"interlock.toml.*{words}"):
        reading.parse(text, "interlock.toml")
