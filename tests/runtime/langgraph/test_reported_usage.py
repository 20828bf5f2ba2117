"""What the executor makes of the usage that a reply reports."""

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from interlock.runtime.langgraph.guard import tokens
from tests.support.spending import used

USAGE = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}


def spent(usage=None, name="large", **output):
    message = AIMessage("Hello", response_metadata={"model_name": name})
    message.usage_metadata = usage
    result = LLMResult(generations=[[ChatGeneration(message=message)]], llm_output=output)
    return tokens.spent(tokens.Prompt(["Hi"]), result)


@pytest.mark.parametrize(
    ("details", "read", "written"),
    [
        ({"cache_read": 600, "cache_creation": 50}, 600, 50),
        ({"flex_cache_read": 600, "flex": 400}, 600, 0),
        (
            {"cache_creation": 0, "ephemeral_5m_input_tokens": 5, "ephemeral_1h_input_tokens": 2},
            0,
            7,
        ),
        ({"cache_read": 5000, "cache_creation": 5000}, 1000, 0),
        ({"cache_read": None}, 0, 0),
    ],
)
def test_cached_input_is_a_part_of_the_input(details, read, written):
    found = spent(USAGE | {"input_token_details": details})
    assert found == used(cached_tokens=read, cache_write_tokens=written)


def test_reasoning_that_is_only_in_the_total_is_output():
    assert spent(USAGE | {"total_tokens": 1500}) == used(written=500)


def test_usage_in_openais_own_words_is_read():
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    assert spent(token_usage=usage) == used()


@pytest.mark.parametrize("count", [None, 0, -5, "many", float("nan"), 10**30])
def test_a_report_that_makes_no_sense_is_replaced_by_an_estimate(count):
    found = spent(dict.fromkeys(USAGE, count))
    assert found.is_estimate
    assert 0 < found.tokens < 20


def test_a_bare_total_is_counted_but_gets_no_price():
    found = spent(token_usage={"total_tokens": 70})
    assert (found.tokens, found.is_estimate) == (70, True)


def test_a_name_that_a_stream_has_sent_twice_is_read_once():
    assert spent(USAGE, "acme/large-1acme/large-1").model == "acme/large-1"


def test_a_reply_from_langchains_cache_is_free():
    reply = AIMessage("Hello", usage_metadata=USAGE)
    model = GenericFakeChatModel(messages=iter([reply]), cache=InMemoryCache())
    assert [spent(model.invoke("Hi").usage_metadata).is_free for _ in "ab"] == [False, True]
