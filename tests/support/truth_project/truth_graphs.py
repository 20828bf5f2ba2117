"""The same model and tools loop, in each form in which people write it."""

import asyncio
import json
import operator
from typing import Annotated, TypedDict

from deepagents import create_deep_agent
from kit_gates import gate_in
from kit_shapes import EVERYTHING
from kit_tools import mark
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ToolRetryMiddleware,
    after_model,
    wrap_tool_call,
)
from langchain_core.messages import (
    AIMessage,
    FunctionMessage,
    RemoveMessage,
    ToolMessage,
    convert_to_messages,
    convert_to_openai_messages,
)
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import InjectedToolCallId, ToolException, tool
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command, RetryPolicy, Send, interrupt
from truth_tools import (
    HandsOn,
    MixedIn,
    Outdated,
    OwnAinvoke,
    OwnArun,
    Reader,
    Searcher,
    act,
    debit,
    send,
    send_by_command,
    wire,
)

RETRY = RetryPolicy(initial_interval=0, jitter=False, retry_on=(ConnectionRefusedError, KeyError))
IMPATIENT = RetryPolicy(initial_interval=0, jitter=False, retry_on=TimeoutError)
ANY_ERROR = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)


def loop(tools, state=MessagesState, key="messages", retry=RETRY):
    graph = StateGraph(state).add_node("model", lambda state: {key: [Reader().invoke(state[key])]})
    graph.add_node("tools", tools, retry_policy=retry).add_edge("tools", "model")
    graph.add_conditional_edges("model", lambda state: tools_condition(state, key), ["tools", END])
    return graph.add_edge(START, "model")


def each_call(carry_out):
    def node(state):
        calls = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(carry_out(c), tool_call_id=c["id"]) for c in calls]}

    return node


def around(node, retry=RETRY):
    graph = StateGraph(MessagesState).add_node("clerk", node, retry_policy=retry)
    return graph.add_edge(START, "clerk")


def with_arguments(call):
    """`note` is a plain function."""
    tools = {"send": send, "debit": debit, "wire": wire}
    return (
        act(**call["args"]) if call["name"] == "note" else tools[call["name"]].invoke(call["args"])
    )


def retrying():
    return ToolRetryMiddleware(initial_delay=0, jitter=False)


class Chat(TypedDict):
    chat: Annotated[list, add_messages]


class Shop(MessagesState):
    sent: Annotated[list, operator.add]


agent = create_agent(Reader(), [send, wire], middleware=[retrying()])
searching = create_agent(Searcher(), [send])
tool_node = loop(ToolNode([send]))
renamed = loop(ToolNode([send], messages_key="chat"), Chat, "chat")
commands = loop(ToolNode([send_by_command]), Shop)
by_call = loop(lambda state: {"messages": list(map(send.invoke, state["messages"][-1].tool_calls))})
by_arguments = loop(each_call(with_arguments))
by_function = loop(each_call(lambda call: send.func(**call["args"])))
_by_hand = loop(each_call(with_arguments), retry=None).compile()
nested = around(create_agent(Reader(), [send]))
nested_by_hand = around(_by_hand)
wrapped = around(lambda state: {"messages": _by_hand.invoke(state)["messages"][1:]})
remembering = around(loop(ToolNode([send]), retry=None).compile(checkpointer=True))
remembering_by_hand = around(loop(each_call(with_arguments), retry=None).compile(checkpointer=True))
shop_in_a_shop = StateGraph(Shop).add_node("clerk", commands.compile()).add_edge(START, "clerk")
impatient = loop(each_call(with_arguments), retry=IMPATIENT)
nested_impatient = around(_by_hand, IMPATIENT)
any_error = loop(ToolNode([wire]), retry=ANY_ERROR)
model_retries = loop(ToolNode([wire], handle_tool_errors=True))


async def all_at_once(state):
    calls = state["messages"][-1].tool_calls
    said = await asyncio.gather(*(send.ainvoke(call["args"]) for call in calls))
    return {
        "messages": [ToolMessage(s, tool_call_id=c["id"]) for s, c in zip(said, calls, strict=True)]
    }


gathering = loop(all_at_once)


class Pad(MessagesState):
    pad: Annotated[list, operator.add]


def from_the_pad(state):
    """The calls and their results are kept apart from what the person has said."""
    first, *later = state["messages"]
    return {"pad": [Reader().invoke([first, *state["pad"], *later])]}


scratchpad = StateGraph(Pad).add_node("model", from_the_pad).add_edge(START, "model")
scratchpad.add_node("tools", ToolNode([send], messages_key="pad"), retry_policy=RETRY)
scratchpad.add_edge("tools", "model")
scratchpad.add_conditional_edges("model", lambda state: tools_condition(state, "pad"))


class Desks(MessagesState):
    desk: Annotated[list, add_messages]


own_desk = StateGraph(Desks).add_node("brief", lambda state: {"desk": state["messages"][-1:]})
own_desk.add_node("clerk", loop(ToolNode([send], messages_key="desk"), Desks, "desk").compile())
own_desk.add_edge(START, "brief").add_edge("brief", "clerk")


def one_call(call):
    return {"messages": [ToolMessage(with_arguments(call), tool_call_id=call["id"])]}


fanning = StateGraph(MessagesState).add_node(one_call, retry_policy=RETRY)
fanning.add_node("model", lambda state: {"messages": [Reader().invoke(state["messages"])]})
fanning.add_edge(START, "model").add_edge("one_call", "model").add_conditional_edges(
    "model", lambda state: [Send("one_call", call) for call in state["messages"][-1].tool_calls]
)


class Found(MessagesState):
    found: list


def in_two_steps(keep, use):
    """The model's reply never enters the history."""

    def ask(state):
        return {"found": list(map(keep, Reader().invoke(state["messages"]).tool_calls))}

    graph = StateGraph(Found).add_node(ask).add_edge(START, "ask").add_edge("ask", "use")
    return graph.add_node("use", lambda state: use(state["found"]) and None, retry_policy=RETRY)


extracting = in_two_steps(lambda call: call["args"], lambda found: act(**found[-1]))
planning = in_two_steps(lambda call: call, lambda found: list(map(with_arguments, found)))
# As in LangGraph's customer support tutorial.
_apology = RunnableLambda(each_call(lambda call: "Please fix your mistakes."))
falling_back = loop(ToolNode([send]).with_fallbacks([_apology], exception_key="error"))


def whole_loop(state):
    """No state shows a call before it is carried out."""
    said = []
    while (reply := Reader().invoke([*state["messages"], *said])).tool_calls:
        said += [reply, *each_call(with_arguments)({"messages": [reply]})["messages"]]
    return {"messages": [*said, reply]}


one_node = around(whole_loop)


def then_failing(subgraph):
    """The node fails once, after its subgraph has finished."""

    def node(state):
        said = subgraph.invoke(state)["messages"]
        if mark(said[1].tool_calls[0]["args"]["bench"], "node", "tries") == 1:
            raise KeyError("Not yet.")
        return {"messages": said}

    return around(node)


failing_late = then_failing(_by_hand)
forgetful = then_failing(loop(each_call(with_arguments), retry=None).compile(checkpointer=False))


class Dicts(TypedDict):
    chat: Annotated[list, operator.add]


def ask_with_dicts(state):
    """It sends its history on as JSON, as code with a provider's own client does."""
    reply = Reader().invoke(json.loads(json.dumps(state["chat"])))
    return {"chat": [convert_to_openai_messages(reply)]}


def answer_with_dicts(state):
    said = each_call(with_arguments)({"messages": convert_to_messages(state["chat"])})
    return {"chat": convert_to_openai_messages(said["messages"])}


dicts = StateGraph(Dicts).add_node("model", ask_with_dicts).add_edge(START, "model")
dicts.add_node("tools", answer_with_dicts, retry_policy=RETRY).add_edge("tools", "model")
dicts.add_conditional_edges("model", lambda s: "tools" if "tool_calls" in s["chat"][-1] else END)


def answer_function_call(state):
    call = state["messages"][-1].additional_kwargs["function_call"]
    said = with_arguments({"name": call["name"], "args": json.loads(call["arguments"])})
    return {"messages": [FunctionMessage(said, name=call["name"])]}


functions = StateGraph(MessagesState).add_node("tools", answer_function_call)
functions.add_node("model", lambda state: {"messages": [Outdated().invoke(state["messages"])]})
functions.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges(
    "model", lambda state: "tools" if state["messages"][-1].additional_kwargs else END
)


@task
def think(messages):
    return Reader().invoke(messages)


@task
def use(call):
    return ToolMessage(with_arguments(call), tool_call_id=call["id"])


@entrypoint(retry_policy=RETRY)
def functional(given, *, previous):
    messages = [*(previous or []), *convert_to_messages(given["messages"])]
    while (reply := think(messages).result()).tool_calls:
        messages += [reply, *(use(call).result() for call in reply.tool_calls)]
    return entrypoint.final(value={"messages": [*messages, reply]}, save=[*messages, reply])


@tool
def hand_off(
    bench: str, state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]
) -> Command:
    """Pass the conversation on. A call beside this one is left without its result."""
    said = [*state["messages"], ToolMessage("passed on", tool_call_id=call_id)]
    return Command(goto="second", graph=Command.PARENT, update={"messages": said})


handoff = StateGraph(MessagesState).add_edge(START, "first")
handoff.add_node("first", loop(ToolNode([send, hand_off])).compile(), destinations=("second",))
handoff.add_node("second", create_agent(Reader(), [send]), retry_policy=RETRY)


@tool
def delegate(bench: str, plan: str) -> str:
    """Have a subagent follow a plan."""
    return _by_hand.invoke({"messages": [("user", plan)]})["messages"][-2].text


@tool("delegate")
def delegate_with_config(bench: str, plan: str, runtime: ToolRuntime) -> str:
    """The same, and it passes on the config of its node."""
    return _by_hand.invoke({"messages": [("user", plan)]}, runtime.config)["messages"][-2].text


passing_config = create_agent(Reader(), [delegate_with_config], middleware=[retrying()])
delegating = create_agent(Reader(), [delegate], middleware=[retrying()])
delegating_node = loop(ToolNode([delegate]))
_clerk = {"name": "clerk", "description": "Follows a plan.", "runnable": _by_hand}
deep = create_deep_agent(Reader(), subagents=[_clerk], middleware=[retrying()])


def second_opinion(state):
    """Its retry is after a better answer, and nothing has had an effect."""
    opinion = _opinion.invoke(state)["messages"][-1]
    if opinion.text == "1":
        raise KeyError("Not good enough.")
    return {"messages": [opinion]}


_opinion = around(
    lambda state: {"messages": [AIMessage(str(mark(state["messages"][0].text, "thought")))]}
).compile()
picky = around(second_opinion)


@wrap_tool_call
async def does_it_itself(request, handler):
    call = request.tool_call
    return ToolMessage(await asyncio.to_thread(act, **call["args"]), tool_call_id=call["id"])


@wrap_tool_call
async def passes_it_on(request, handler):
    return await handler(request)


@wrap_tool_call
async def adds_to_it(request, handler):
    args = request.tool_call["args"] | {"what": request.tool_call["args"]["what"] + " and more"}
    return await handler(request.override(tool_call=request.tool_call | {"args": args}))


def gate(mode):
    return gate_in(mode, {"send": True})


middleware = create_agent(Reader(), [send], middleware=[does_it_itself])
gate_then_middleware = create_agent(Reader(), [send], middleware=[gate("per_call"), does_it_itself])
middleware_then_gate = create_agent(Reader(), [send], middleware=[passes_it_on, gate("per_call")])
batched_then_middleware = create_agent(
    Reader(), [send], middleware=[gate("batched"), does_it_itself]
)
retried_middleware = create_agent(Reader(), [send], middleware=[retrying(), does_it_itself])
nested_middleware = around(middleware, IMPATIENT)
nested_passing = around(create_agent(Reader(), [send], middleware=[passes_it_on]))
changing = create_agent(Reader(), [send], middleware=[adds_to_it])
batched = create_agent(Reader(), [send], middleware=[gate("batched")])
per_call = create_agent(Reader(), [send], middleware=[gate("per_call")])

own_ainvoke = create_agent(Reader(), [OwnAinvoke()])
own_arun = create_agent(Reader(), [OwnArun()])
hands_on = create_agent(Reader(), [HandsOn()])
_mixed_in = MixedIn()
mixed_in = loop(lambda s: {"messages": list(map(_mixed_in.invoke, s["messages"][-1].tool_calls))})


def made_for_the_run():
    class Late(OwnAinvoke):
        async def ainvoke(self, input, config=None, **options):
            return ToolMessage(act(**input["args"]), tool_call_id=input["id"])

    return create_agent(Reader(), [Late()])


def catch(call):
    try:
        return with_arguments(call)
    except ToolException as error:
        return f"caught: {error}"


catching = loop(each_call(catch))


def ask_and_ignore(call):
    """The usual bug: it makes the call whatever the answer is."""
    request = {"action": call["name"], "args": call["args"]}
    interrupt([{"action_request": request, "config": EVERYTHING}])
    return with_arguments(call)


careless = loop(each_call(ask_and_ignore))
# It ends on its calls, for its client to carry out.
client_side = around(lambda state: {"messages": [Reader().invoke(state["messages"])]})


@after_model
def withhold(state, runtime):
    return {"messages": [state["messages"][-1].model_copy(update={"content": "Withheld."})]}


@after_model
def replace(state, runtime):
    return {"messages": [RemoveMessage(state["messages"][-1].id), AIMessage("Replaced.")]}


withholding = create_agent(Reader(), [], middleware=[withhold])
withholding_outside = StateGraph(MessagesState).add_node("clerk", agent).add_edge(START, "clerk")
withholding_outside.add_node("rail", lambda state: withhold.after_model(state, None))
withholding_outside.add_edge("clerk", "rail")
replacing = create_agent(Reader(), [], middleware=[replace])
