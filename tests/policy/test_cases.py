import json

import pytest

from interlock.cli import main
from interlock.policy import conditions, reading
from interlock.policy.conditions import Facts
from interlock.protocol.errors import SetupError

POLICY = """
[agents.shop]
max_pending = 10

[tools.look]
effect = "read_only"

[[rules]]
name = "interns"
tool = "pay"
when = "'interns' in requester.groups || requester.name == 'temp'"
then = "deny"

[[rules]]
name = "small"
tool = "pay"
agent = "billing"
when = "double(args.amount) < 100"
then = "allow"
limit = { sum = "amount", at_most = 20, per = "1h" }
"""
CASES = """
cases = [
  { tool = "pay", agent = "billing", args = { amount = 15 }, expect = "allow" },
  { tool = "pay", agent = "billing", args = { amount = 15.5 }, expect = "allow" },
  { tool = "pay", agent = "billing", args = { amount = 21 }, expect = "review" },
  { tool = "pay", agent = "billing", expect = "review" },
  { tool = "pay", args = { amount = 1 }, expect = "none" },
  { tool = "pay", requester = "temp", expect = "deny" },
  { tool = "pay", requester = { groups = ["interns"] }, expect = "deny" },
]
"""


@pytest.fixture
def run(tmp_path, capsys):
    def command(cases, *words, encoding="utf-8"):
        (tmp_path / "policy.toml").write_text(POLICY, encoding)
        (tmp_path / "cases.toml").write_text(cases, encoding)
        files = [str(tmp_path / "policy.toml"), "--cases", str(tmp_path / "cases.toml")]
        code = main(["policy", "test", *files, *words])
        return code, "".join(capsys.readouterr())

    return command


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_cases_that_hold_pass(run, encoding):
    assert run(CASES, encoding=encoding) == (0, "7 of 7 cases pass.\n")


def test_a_services_call_that_no_rule_matches_is_reviewed_unless_it_only_reads(run):
    cases = """cases = [
      { tool = "mail", agent = "shop", expect = "review" },
      { tool = "look", agent = "shop", expect = "none" },
      { tool = "mail", agent = "billing", expect = "none" },
    ]"""
    assert run(cases) == (0, "3 of 3 cases pass.\n")


def test_a_case_that_fails_is_named_with_the_rule_that_decided(run):
    case = '[[cases]]\nname = "temps pay"\ntool = "pay"\nrequester = "temp"\nexpect = "allow"'
    code, said = run(case)
    assert (code, 'temps pay (pay) expects allow, but the rule "interns" says deny.' in said) == (
        1,
        True,
    )
    assert json.loads(run(case, "--json")[1])["failures"][0]["verdict"] == "deny"


@pytest.mark.parametrize(
    ("cases", "words"),
    [
        ("", "has no [[cases]]"),
        ('[cases]\ntool = "pay"', "two brackets"),
        ('[[cases]]\ntool = "pay"', "needs a 'expect'"),
        ('[[cases]]\ntool = "pay"\nexpect = "denied"', "line 3: cases[1].expect"),
        ('[[cases]]\ntool = "pay"\nexpect = "deny"\narg = {}', "Did you mean 'args'"),
    ],
)
def test_a_mistake_in_the_cases_fails(run, cases, words):
    code, said = run(cases)
    assert (code, words in said) == (1, True), said


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ('then = "review"\nlimit = { at_most = 1, per = "1h" }', 'only with then = "allow"'),
        ('then = "allow"\nlimit = 5', "Write it like"),
        ('then = "allow"\nlimit = { per = "1h" }', "needs an at_most"),
        ('then = "allow"\nlimit = { at_most = 1 }', "needs a per"),
        ('then = "allow"\nlimit = { at_most = -1, per = "1h" }', "zero or more"),
        ('then = "allow"\nlimit = { at_most = nan, per = "1h" }', "zero or more"),
        ('then = "allow"\nlimit = { at_most = 1.5, per = "1h" }', "whole number"),
        ('then = "allow"\nlimit = { at_most = 1, per = 60 }', "has no unit"),
        ('then = "allow"\nlimit = { at_most = 1, per = "1h", by = "customer" }', "args.customer"),
        ('then = "allow"\nlimit = { atmost = 1, per = "1h" }', "Did you mean 'at_most'"),
        ('then = "allow"\nallow_grants = false', 'only with then = "review"'),
    ],
)
def test_a_mistake_in_a_limit_is_named(lines, words):
    with pytest.raises(SetupError, match=words):
        reading.parse(f'[[rules]]\nname = "a"\ntool = "pay"\n{lines}', "interlock.toml")


@pytest.mark.parametrize(
    ("source", "holds"),
    [
        ("double(args.amount) > 100", True),
        ("100 >= double(args.amount)", False),
        ("int(args.amount) == 100.0", True),
        ("'é > 1' != tool &&\n double(args.amount) > -1 && double(args.amount) <= 0x65", True),
        ("double(args.amount) != 100 && requester.name == 'otto'", True),
        ("size(requester.groups) < 0.5 && tool.upperAscii() == 'PAY'", True),
    ],
)
def test_whole_and_decimal_numbers_compare(source, holds):
    facts = Facts(
        args={"amount": 100.5}, tool="pay", agent="a", requester="otto", roles=[], groups=[]
    )
    assert conditions.holds(conditions.checked(source), facts) == holds


@pytest.mark.parametrize(
    "source", ["double(args.a) > 1 && requester.nmae == 'x'", "double(args.a) * 2 > 1", "tool > 1"]
)
def test_such_a_comparison_hides_no_other_mistake(source):
    with pytest.raises(ValueError, match="does not compile"):
        conditions.checked(source)
