"""What a real tool's body receives, against what a rule's condition sees of the same call."""

import dataclasses
import enum
import json
import math
import uuid
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated, Any

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool, tool
from pydantic import BaseModel, ConfigDict, Field, SecretStr, create_model, field_validator, v1

from interlock.policy import conditions, reading, rules
from interlock.policy.conditions import Facts, Unanswerable
from interlock.runtime.langgraph.guard import arguments
from interlock.sdk.declarations import Declaration
from interlock.sdk.decorator import Invocation

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
WHO = {"tool": "t", "agent": "a", "requester": "r", "roles": [], "groups": []}


def answer(condition, seen, **who):
    """True, False, or None where the call would go to review."""
    try:
        return conditions.holds(condition, Facts(args=seen, **WHO | who))
    except Unanswerable:
        return None


def view(of, tool_input):
    return arguments.facts(of, arguments.of_tool(of, tool_input), tool_input)


def recording(schema):
    """A tool that returns what its body was given."""
    return StructuredTool(name="t", description="d", args_schema=schema, func=lambda **got: got)


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Line(BaseModel):
    price: Decimal
    note: str = "none"


@dataclasses.dataclass
class Parcel:
    weight: Decimal
    label: bytes


texts = st.text(st.sampled_from(list("ls ;\n\"\\'é😀\0\ud800")), max_size=5)
wholes = st.integers(-9, 9) | st.builds(
    lambda power, sign, off: sign * 2**power + off,
    st.sampled_from([53, 63, 64]),
    st.sampled_from([1, -1]),
    st.integers(-1, 1),
)
decimals = st.from_regex(r"-?(0|1000|9007199254740992)(\.(0{17}1|9{20}|5|10))?", fullmatch=True)
scalars = st.none() | st.booleans() | wholes | st.floats() | texts | decimals
anything = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2)
)
KINDS = {
    "text": (str, texts),
    "whole": (int, wholes | wholes.map(str) | st.booleans()),
    "float": (float, st.floats() | wholes | decimals | st.sampled_from(["nan", "inf"])),
    "switch": (bool, st.sampled_from([True, False, 0, 1, "yes", "false"])),
    "decimal": (Decimal, decimals | wholes),
    "bytes": (bytes, texts),
    "secret": (SecretStr, texts),
    "enum": (Size, st.sampled_from("sl")),
    "set": (set[Decimal], st.lists(decimals, max_size=1)),
    "tuple": (tuple[int, str], st.tuples(wholes.map(str), texts).map(list)),
    "models": (list[Line], st.lists(st.fixed_dictionaries({"price": decimals, "x": texts}))),
    "dataclass": (Parcel, st.fixed_dictionaries({"weight": decimals, "label": texts})),
    "any": (Any, anything),
}
LIMITS = ["0", "1000", "-1000", "0.1", "1000.5", "9007199254740992", "9007199254740992.0"]


def literal(text):
    return json.dumps(text, ensure_ascii=False)


def truths(path, got):
    """Conditions about a value, each with the answer that Python gives for what the tool got."""
    if isinstance(got, enum.Enum):
        got = got.value
    if isinstance(got, SecretStr):
        got = got.get_secret_value()
    if isinstance(got, bytes):
        got = got.decode()
    if isinstance(got, BaseModel | Parcel):
        got = vars(got)
    if got is None or isinstance(got, bool):
        yield f"{path} == {json.dumps(got)}", True
    elif isinstance(got, str):
        yield f"size({path}) == {len(got)}", True
        yield f'{path}.contains(";")', ";" in got
        if "\ud800" not in got:
            yield f"{path} == {literal(got)}", True
    elif isinstance(got, int | float | Decimal):
        for limit in LIMITS:
            number = float(limit) if isinstance(got, float) else Decimal(limit)
            yield f"{path} > {limit}", got > number
            yield f"{path} == {limit}", got == number
    else:
        yield f"size({path}) == {len(got)}", True
        for key, item in got.items() if isinstance(got, dict) else enumerate(got):
            if "\ud800" not in str(key):
                yield from truths(f"{path}[{literal(key)}]", item)


def is_ordinary(got):
    """Whether conditions must be able to read it, so that "review" is not an answer to all."""
    text = ascii(got.get_secret_value() if isinstance(got, SecretStr) else got)
    odd = ["\\x00", "\\ud800", "nan", "inf", "e+", "900719925474", "922337203685", "184467440737"]
    is_large = isinstance(got, float) and abs(got) >= 2**53
    return not is_large and not any(sign in text for sign in odd)


def assert_alike(received, seen):
    assert set(seen) == set(received)
    for name, got in received.items():
        for condition, expected in truths(f"args.{name}", got):
            allowed = [expected] if is_ordinary(got) else [expected, None]
            assert answer(condition, seen) in allowed, (condition, got)


@pytest.mark.parametrize("kind", KINDS)
@SEEDED
@given(data=st.data())
def test_a_condition_gives_the_tools_own_answer_or_none(kind, data):
    annotation, strategy = KINDS[kind]
    checked = recording(create_model("Input", x=(annotation, ...), fee=(int, 3)))
    proposed = {"x": data.draw(strategy), "dropped": data.draw(scalars)}
    try:
        received = checked.invoke(proposed)
    except ValueError:
        assume(False)
    assert_alike(received, view(checked, proposed))


@SEEDED
@given(st.sampled_from(["integer", "number", "string", "boolean", "array", "object"]), anything)
def test_so_it_does_for_a_tool_that_gets_its_arguments_unchecked(declared, value):
    unchecked = recording({"type": "object", "properties": {"x": {"type": declared}}})
    seen = view(unchecked, {"x": value})
    for condition, expected in truths("args.x", unchecked.invoke({"x": value})["x"]):
        assert answer(condition, seen) in (expected, None), condition


def function_view(function, *args, **kwargs):
    call = Invocation(function=function, declaration=Declaration(), args=args, kwargs=kwargs)
    return arguments.of_function(call)[1]


@SEEDED
@given(anything | decimals.map(Decimal) | st.builds(Parcel, decimals.map(Decimal), st.just(b"a;")))
def test_so_it_does_for_an_effect_function(value):
    assert_alike({"x": value, "fee": 3}, function_view(lambda x, fee=3: None, value))


def verdict(then, when, seen):
    text = f"[[rules]]\nname = 'r'\ntool = 't'\nthen = '{then}'\nwhen = '{when}'"
    found = rules.judge(reading.parse(text, "").rules, Facts(args=seen, **WHO))
    return found and (found.then, found.error)


@pytest.mark.parametrize("then", ["allow", "deny"])
@pytest.mark.parametrize(
    "when",
    [
        'args.command == "ls"',
        'args["command"] == "ls"',
        'args . command == "ls"',
        'args.exists(name, args[name] == "ls")',
        '[args].all(each, each.command == "ls")',
    ],
)
def test_a_nul_sends_the_call_to_review_however_the_argument_is_read(then, when):
    assert verdict(then, when, {"command": "ls"}) == (then, "")
    held, error = verdict(then, when, {"command": "ls\0; reboot"})
    assert (held, "NUL character" in error) == ("review", True)


@pytest.mark.parametrize("junk", [{"memo": "\0"}, {"memo": 2**70}, {"\ud800": 1}, {"n\0": 0}])
def test_a_flaw_in_another_argument_does_not_soften_a_denial(junk):
    assert verdict("deny", "args.n > 1", {"n": 2, **junk}) == ("deny", "")


@pytest.mark.parametrize("name", ["tool", "agent", "requester"])
def test_a_name_is_not_cut_at_a_nul_either(name):
    assert answer(f'{name} == "x"', {}, **{name: "x\0y"}) is None


def test_large_ids_are_compared_exactly():
    seen = {"id": 1234567890123456789}
    assert answer("args.id == 1234567890123456789", seen) is True
    assert answer("args.id == 1234567890123456788", seen) is False


class Aliased(BaseModel):
    to: str = Field(alias="recipient")
    copy_to: str = Field("nobody", alias="to")


def test_an_alias_is_seen_under_both_names_unless_it_is_another_arguments_name():
    seen = view(recording(Aliased), {"recipient": "ana", "to": "eve"})
    assert (seen["recipient"], seen["copy_to"]) == ("ana", "eve")
    assert answer('args.to == "eve"', seen) is None


def test_a_key_that_stands_in_for_an_alias_is_not_what_the_tool_gets():
    schema = create_model("Input", amount=(int, Field(5000, alias="sum")))
    assert view(recording(schema), {"amount": 1})["amount"] == 5000


class Scaled(BaseModel):
    model_config = ConfigDict(extra="allow")
    amount: int
    key: uuid.UUID = Field(default_factory=uuid.uuid4)

    @field_validator("amount")
    @classmethod
    def in_cents(cls, amount):
        return amount * 100


def test_validators_and_kept_extras_are_seen_and_a_value_made_anew_is_not():
    proposed = {"amount": "7", "callbacks": "hidden"}
    seen = view(recording(Scaled), proposed)
    assert (seen["amount"], seen["callbacks"]) == (700, "hidden")
    assert answer('args.key != ""', seen) is None
    assert view(recording(Scaled), proposed) == seen


def test_a_pydantic_1_schema_is_applied():
    class Old(v1.BaseModel):
        country: v1.constr(to_upper=True)

    assert view(recording(Old), {"country": "kp"}) == {"country": "KP"}


def test_a_field_that_the_schema_withholds_has_the_functions_default():
    schema = create_model("Input", dry_run=(bool, Field(False, exclude=True)))
    wipe = StructuredTool(
        name="t", description="d", args_schema=schema, func=lambda dry_run=False: dry_run
    )
    assert (wipe.invoke({"dry_run": True}), view(wipe, {"dry_run": True})) == (
        False,
        {"dry_run": False},
    )


def test_a_single_input_is_seen_under_the_name_of_its_parameter():
    @tool
    def run(command: str = "ls", folder: str = "/") -> str:
        """Run."""
        return command

    assert view(run, "reboot") == {"input": "reboot", "command": "reboot", "folder": "/"}
    simple = Tool("t", lambda text: text, "d")
    assert view(simple, {"other": "reboot"})["__arg1"] == simple.invoke({"other": "reboot"})


class Schemaless(BaseTool):
    name: str = "t"
    description: str = "d"

    def _run(self, amount: int, fee: int = 3):
        return amount


@pytest.mark.parametrize(
    "unchecked",
    [
        Schemaless(),
        recording({"properties": {"amount": {"type": "integer"}, "fee": {"default": 3}}}),
        recording(
            {
                "properties": {"amount": {"$ref": "#/definitions/N"}, "fee": {"default": 3}},
                "definitions": {"N": {"anyOf": [{"type": "integer"}, {"type": "null"}]}},
            }
        ),
    ],
)
def test_a_tool_that_does_not_coerce_is_not_judged_as_if_it_did(unchecked):
    assert view(unchecked, {"amount": 5}) == {"amount": 5, "fee": 3}
    for amount in ("5", True):
        assert answer("args.amount == 5", view(unchecked, {"amount": amount})) is None


def test_a_tool_with_its_own_way_in_may_skip_its_schema():
    class Direct(StructuredTool):
        def invoke(self, input, config=None):
            return input

    direct = Direct(name="t", args_schema=create_model("Input", n=(int, ...), m=(int, ...)))
    seen = view(direct, {"n": "5", "m": 5, "force": True})
    assert [answer(f"args.{name} == 5", seen) for name in ("n", "m", "force")] == [None, True, None]


def test_a_lazy_argument_is_unreadable():
    seen = view(recording(create_model("Input", to=(Iterable[str], ...))), {"to": ["eve"]})
    assert answer('args.to.contains("eve")', seen) is None


@tool
def debit(amount: int, account: Annotated[str, InjectedToolArg]) -> str:
    """Debit."""
    return account


def test_an_injected_argument_is_not_seen_and_a_forged_one_is_found():
    proposed = {"amount": 7, "account": "theirs"}
    assert view(debit, proposed) == {"amount": 7}
    assert arguments.forged(debit, proposed, dict(proposed)) == ["account"]
    assert arguments.forged(debit, proposed, proposed | {"account": "ours"}) == []


def test_a_functions_arguments_cannot_hide_from_a_rule():
    def send(order, cls, items, **more):
        pass

    seen = function_view(send, {"configurable": 1, "to": "eve"}, "first", [object()], amount=9)
    assert answer('args.order.to == "eve" && args.cls == "first" && args.amount == 9', seen)
    assert answer("size(args.items) < 10", seen) is None


@pytest.mark.parametrize("value", [math.nan, math.inf, Decimal("NaN"), b"\xff", {1: 1, "1": 2}])
def test_what_json_cannot_hold_is_unreadable(value):
    assert answer("args.x != 0", function_view(lambda x: None, value)) is None
