"""A state's JSON follows each change that a node makes in place."""

import json
from decimal import Decimal

import pytest
from langchain_core.messages import AIMessage

from interlock.runtime.langgraph.streaming.plain_states import PlainStates


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [(0, False, "false"), (True, 1, "1"), (1, 1.0, "1.0"), (5, Decimal("5.00"), '"5.00"')],
)
def test_a_number_that_becomes_an_equal_one_of_another_type_shows_as_that(before, after, shown):
    row, message = {"amounts": [before]}, AIMessage("", additional_kwargs={"amount": before})
    states = PlainStates()
    states.of([row, message])
    states.next_step()
    row["amounts"][0] = message.additional_kwargs["amount"] = after
    plain_row, plain_message = states.of([row, message])
    assert json.dumps(plain_row["amounts"][0]) == shown
    assert json.dumps(plain_message["additional_kwargs"]["amount"]) == shown


def test_an_unchanged_item_is_not_converted_again():
    items = [{"amount": 1.5, "done": True}, AIMessage("", additional_kwargs={"amount": 1})]
    states = PlainStates()
    first = states.of(items)
    states.next_step()
    assert list(map(id, states.of(items))) == list(map(id, first))
