"""Agents on the real provider clients, which the environment points at the tests' server."""

import os
from contextlib import closing
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph


def _do(bench, what):
    with (Path(bench) / "done").open("a") as done:
        print(what, file=done)
    return what


@tool
def transfer(bench: str, amount: int) -> str:
    """Move money, once a reviewer agrees."""
    return _do(bench, f"moved {amount}")


@tool
def pay(bench: str, amount: int) -> str:
    """Pay without asking."""
    return _do(bench, f"paid {amount}")


def _openai(**options):
    return ChatOpenAI(model="local-1", base_url=os.environ["OPENAI_BASE_URL"], **options)


def _anthropic(**options):
    url = os.environ["ANTHROPIC_BASE_URL"]
    return ChatAnthropic(model="local-1", base_url=url, max_tokens=1024, **options)


def _agent(model):
    gate = HumanInTheLoopMiddleware({"transfer": True})
    return create_agent(model, [transfer, pay], system_prompt="Be brief.", middleware=[gate])


def _node(answer):
    def speak(state):
        return {"messages": [answer(state["messages"])]}

    return StateGraph(MessagesState).add_node(speak).add_edge(START, "speak").compile()


def _first_words(model):
    def answer(messages):
        with closing(model.stream(messages)) as chunks:
            return next(chunk for chunk in chunks if chunk.text)

    return _node(answer)


openai, anthropic = _agent(_openai()), _agent(_anthropic())
openai_whole = _agent(_openai(disable_streaming=True))
anthropic_whole = _agent(_anthropic(disable_streaming=True))
openai_uncounted = _agent(_openai(stream_usage=False))
anthropic_uncounted = _agent(_anthropic(stream_usage=False))
openai_blocking, anthropic_blocking = _node(_openai().invoke), _node(_anthropic().invoke)
openai_hasty, anthropic_hasty = _first_words(_openai()), _first_words(_anthropic())
_responses = _openai(use_responses_api=True)
responses, responses_blocking = _agent(_responses), _node(_responses.invoke)
responses_whole = _agent(_openai(use_responses_api=True, disable_streaming=True))
responses_hasty = _first_words(_responses)
# A model remembers that its server refused to stream usage, so no other test may share these.
openai_refused, openai_refused_blocking = _agent(_openai()), _node(_openai().invoke)
