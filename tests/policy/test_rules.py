import pytest

from interlock.policy import idle, reading, rules
from interlock.policy.conditions import Facts
from interlock.policy.model import Policy
from interlock.protocol import schemas
from interlock.protocol.errors import SetupError


def parse(*bodies):
    entries = (
        f'[[rules]]\nname = "r{n}"\ntool = "pay*"\n{body}\n' for n, body in enumerate(bodies)
    )
    return reading.parse("".join(entries), "interlock.toml").rules


def judge(bodies, **args):
    who = {"requester": "rita", "roles": ["operator"], "groups": ["emea"]}
    return rules.judge(parse(*bodies), Facts(args=args, tool="payout", agent="billing", **who))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('then = "deny"\nwhen = "args.amount >"', r"line 5: .*when: It does not compile: .*Syntax"),
        ('then = "deny"\nwhen = "amount > 1"', "undeclared reference to 'amount'"),
        ('then = "deny"\nwhen = "requester.nme == 1"', "does not compile"),
        ('then = "deny"\nwhen = "tool"', "must give true or false"),
        ('then = "review"\napprovals = 0', "approvals: It must be a whole number, 1 or more"),
        ('then = "review"\naprovals = 2', "Did you mean 'approvals'"),
        ('then = "reveiw"', "Did you mean 'review'"),
        ('then = "allow"\napprovals = 2', 'only with then = "review"'),
        ('then = "review"\nallow_requester = "false"', "true or false"),
        ('then = "review"\nexpires_after = 30', "no unit"),
        ('then = "review"\nescalate_after = "1h"', "needs escalate_to"),
        ("", "needs a 'then'"),
    ],
)
def test_a_bad_rule_is_named_with_its_cause(body, words):
    with pytest.raises(SetupError, match=words) as refused:
        parse(body)
    assert 'rules["r0"]' in str(refused.value)


@pytest.mark.parametrize(
    "when",
    [
        "requester == 'rita' && requester.name == 'rita'",
        "'emea' in requester.groups && 'operator' in requester.roles",
        "tool == 'payout' && agent.startsWith('bill')",
        "args.to.lowerAscii().endsWith('@example.com') && args.amount == 5 && !has(args.memo)",
    ],
)
def test_a_condition_sees_arguments_tool_agent_and_requester(when):
    found = judge([f'then = "deny"\nwhen = "{when}"'], to="A@Example.com", amount=5.0)
    assert (found.then, found.error) == ("deny", "")


@pytest.mark.parametrize("amount", ["lots", None, [1], 2**70, "\ud800"])
def test_a_failed_condition_allows_nothing_and_loses_no_later_rules_terms(amount):
    bodies = ['then = "allow"\nwhen = "args.amount < 10"', 'then = "review"\napprovals = 2']
    found = judge(bodies, amount=amount)
    assert (found.then, [terms.approvals for terms in found.terms]) == ("review", [2])
    assert '"r0" failed' in found.error


def test_the_digest_follows_the_rules_and_not_the_layout():
    one, same, other = (
        parse(body) for body in ('then="deny"', '# why\nthen = "deny"', 'then="allow"')
    )
    assert rules.digest(one) == rules.digest(same) != rules.digest(other)


def test_a_json_schema_coerces_as_a_server_would():
    line = {"properties": {"n": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}}
    properties = {
        "sum": {"format": "decimal"},
        "zip": {"type": "string"},
        "now": {"type": "boolean", "default": True},
        "lines": {"items": {"$ref": "#/$defs/Line"}},
    }
    given = {"sum": "1.50", "zip": "0150", "lines": [{"n": "2"}, {"n": "two"}]}
    assert schemas.coerced({"properties": properties, "$defs": {"Line": line}}, given) == {
        "sum": 1.5,
        "zip": "0150",
        "now": True,
        "lines": [{"n": 2}, {"n": "two"}],
    }


def test_a_failed_condition_does_not_turn_a_denial_into_a_self_approval():
    bodies = [
        'then = "allow"\nwhen = "args.vendor == 1"',
        'then = "deny"',
        'then = "review"\napprovals = 2',
    ]
    [terms] = judge(bodies, amount=1).terms
    assert (terms.approvals, terms.allow_requester) == (2, False)
    assert [terms.allow_requester for terms in judge(bodies[:2]).terms] == [False]


def test_a_tools_allow_does_not_hide_a_rule_about_undoing_it():
    text = '[[rules]]\nname = "{}"\ntool = "{}"\nthen = "{}"\n'
    both = text.format("a", "pay", "allow") + text.format("b", "compensate:*", "deny")
    facts = Facts(args={}, tool="compensate:pay", agent="a", requester="r", roles=[], groups=[])
    assert rules.judge(reading.parse(both, "").rules, facts).rule == "b"


def test_a_decimal_past_the_largest_float_is_still_a_large_number():
    amount = schemas.coerced({"format": "decimal"}, "1e400")
    assert judge(['then = "deny"\nwhen = "args.amount > 10000"'], amount=amount).error == ""


def test_a_test_for_presence_that_a_default_would_pass_is_a_warning():
    policy = Policy(rules=parse('then = "allow"\nwhen = "has(args.memo)"'))
    [warning] = idle.warnings(policy, ["a"], {"pay": {"memo"}})
    assert "also true for a default" in warning
