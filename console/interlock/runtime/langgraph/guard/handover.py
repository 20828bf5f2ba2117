"""Meets a proposed call before the project's own code gets it, since that code may carry it out
without the guard.

The worker notes that the call may now run unseen, and applies the rules. If they bar a call that
has no tool for the guard to stand before, the run stops here.
"""

import functools
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from interlock.policy.rules import matches
from interlock.protocol import masks, verdicts, wire
from interlock.protocol.states import Owner
from interlock.runtime.langgraph import histories
from interlock.runtime.langgraph.guard import (
    arguments,
    proposals,
    provider_calls,
    tripwire,
    unjournalled,
)
from interlock.runtime.langgraph.guard.calls import current_call
from interlock.runtime.langgraph.guard.proposals import Proposal
from interlock.runtime.langgraph.guard.state import Guard
from interlock.runtime.langgraph.loading import own_code, tools
from interlock.runtime.langgraph.loading.declared import NOTHING
from interlock.runtime.langgraph.patches import standard_output
from interlock.sdk import decorator


def before_step(guard: Guard, loop: Any, *, has_own_code: bool) -> None:
    """Brings the open proposals up to date with the state of a graph that starts a step."""
    namespace = "|".join(loop.checkpoint_ns)
    state = {name: each.get() for name, each in loop.channels.items() if each.is_available()}
    conversations = histories.histories_in(state, own_code.keys_of_tool_nodes(loop))
    still_open = [guard.proposals.add(each) for each in _open_in(namespace, conversations)]
    for proposal in guard.proposals.of_graph(namespace):
        if proposal in still_open:
            tripwire.remove(proposal.id)
        elif copy := next((each for each in still_open if each.call_id == proposal.call_id), None):
            # The node has copied the reply into a message of its own.
            if not proposal.channel and (copy.name, copy.args) == (proposal.name, proposal.args):
                copy.copy_of = proposal.id
            _close(guard, proposal)
        elif proposal.channel or _is_answered(proposal, conversations):
            _close(guard, proposal)
            note_unguarded(guard, proposal)
    if has_own_code:
        _hand_over(guard, loop, still_open, is_reply=False)


def after_reply(guard: Guard, task_namespace: str, reply: AIMessage, offered: Any) -> None:
    """A node that asks the model may carry out the calls itself, before any state shows them.

    `offered` has the tools that the model was told of, in its provider's form, if that is known.
    """
    namespace = task_namespace.rpartition("|")[0]
    for call in provider_calls.made_in(reply, namespace):
        guard.host.ask(wire.Unguarded(call, by_provider=True))
    task, outer = guard.tasks.get(task_namespace), current_call.get()
    in_a_tool = outer is not None and outer.task == task_namespace
    if task and not task.is_own_code and not in_a_tool:
        return
    made = [guard.proposals.add(_placed(each)) for each in proposals.made_by(namespace, [reply], 0)]
    for proposal in made:
        proposal.asked_in = task_namespace
    if task and not in_a_tool and offered and _tool_nodes(task.loop):
        # The model has made this name up, and the tool node will tell it so.
        made = [each for each in made if repr(each.name) in str(offered)]
    _hand_over(guard, task.loop if task and not in_a_tool else None, made, is_reply=True)


def after_pass(guard: Guard) -> None:
    """Of a reply that no state ever held, nothing more will be heard."""
    for proposal in guard.proposals.all():
        if not proposal.channel:
            note_unguarded(guard, proposal)


def note_unguarded(guard: Guard, proposal: Proposal) -> None:
    """Records a call that own code has had, and that it has not brought to the guard."""
    if proposal.is_handed_over and not proposal.taken_by:
        guard.host.ask(wire.Unguarded(proposal.for_worker()))
        unjournalled.note_carried_out(guard, proposal)


def bar(guard: Guard, proposal: Proposal, reason: str) -> None:
    """The call may still come to the guard, but not go straight to its tool's function."""
    stop = functools.partial(_stop_unless_guarded, guard, proposal.name, reason)
    tripwire.set_for(proposal.id, proposal.tools, stop)


def _open_in(namespace: str, conversations: dict[str, list[Any]]) -> Iterator[Proposal]:
    for channel, stored in conversations.items():
        messages = [histories.as_message(item) for item in stored]
        index = histories.last_reply(messages)
        # A call in the older `function_call` form is answered by whatever follows it.
        if index is None or (not messages[index].tool_calls and messages[index + 1 :]):
            continue
        answered = {each.tool_call_id for each in messages[index:] if isinstance(each, ToolMessage)}
        for proposal in proposals.made_by(namespace, messages, index):
            if proposal.call_id not in answered:
                proposal.channel = channel
                yield _placed(proposal)


def _is_answered(proposal: Proposal, conversations: dict[str, list[Any]]) -> bool:
    return any(
        isinstance(message, ToolMessage) and message.tool_call_id == proposal.call_id
        for messages in conversations.values()
        for message in messages
    )


def _placed(proposal: Proposal) -> Proposal:
    outer = current_call.get()
    proposal.outer_key = outer.key if outer else ""
    return proposal


def _close(guard: Guard, proposal: Proposal) -> None:
    guard.proposals.close(proposal)
    tripwire.remove(proposal.id)


def _hand_over(guard: Guard, loop: Any, open_ones: list[Proposal], *, is_reply: bool) -> None:
    policy = guard.declarations.policy
    for proposal in open_ones:
        if not proposal.is_handed_over:
            _find_tools(proposal, loop)
            declared = guard.declarations.of(proposal.name, NOTHING)
            proposal.is_safe_to_repeat = declared.kind.is_safe_to_repeat
            proposal.is_handed_over = True
        is_ruled = any(matches(rule.tools, proposal.name) for rule in policy.rules)
        # A node that has a tool node or a later step to leave a tool's call to is taken to do so.
        may_run = not (proposal.has_tool_node or (is_reply and proposal.is_guardable))
        if not (may_run or is_ruled):
            continue
        standard_output.withhold(proposal.args, masks.paths_of(policy.masks, proposal.name))
        tool = proposal.tools[0] if proposal.tools else None
        request = wire.HandOver(
            call=proposal.for_worker(),
            facts=arguments.facts(tool, proposal.args),
            checkpoint_id=guard.tasks.checkpoint_id,
            is_guardable=proposal.is_guardable,
            may_run=may_run,
            step=proposal.asked_in if is_reply else loop.checkpoint["id"],
            is_safe_to_repeat=proposal.is_safe_to_repeat,
        )
        match guard.host.ask(request):
            case verdicts.Halt() as halt:
                guard.meter.halt(halt)
            case verdicts.Barred(reason):
                bar(guard, proposal, reason)


def _tool_nodes(loop: Any) -> list[Any]:
    nodes = [node for node in loop.nodes.values() if not own_code.is_own_node(node)] if loop else []
    return [found for node in nodes if (found := own_code.tool_node(node))]


def _find_tools(proposal: Proposal, loop: Any) -> None:
    name, nodes = proposal.name, _tool_nodes(loop)
    listed = [node.tools_by_name[name] for node in nodes if name in node.tools_by_name]
    # Middleware may supply a tool that its node does not list. The call is met before that.
    proposal.has_tool_node = bool(listed) or any(map(own_code.own_middleware, nodes))
    proposal.tools = listed or tools.named(name, None)
    proposal.is_guardable = (
        proposal.has_tool_node or bool(proposal.tools) or name in decorator.functions
    )


def _stop_unless_guarded(guard: Guard, name: str, reason: str) -> None:
    call = current_call.get()
    if call is None or call.container:
        said = (
            f"{reason} The graph's code went straight to the function behind {name}, so the run "
            f"was stopped before it. Call the tool itself, as in {name}.invoke(call)."
        )
        guard.meter.halt(verdicts.Halt(said, Owner.POLICY))
