"""Reads a request for a run, which either starts one or decides what one is waiting for."""

from uuid import UUID, uuid5

from interlock.agent_server import assistants, bodies, inputs
from interlock.agent_server.base import Call
from interlock.governance.masks import masked_values
from interlock.governance.reviews import client_resumes
from interlock.idempotency.api_requests import HEADER
from interlock.models import Leg, Thread
from interlock.protocol import options, values
from interlock.protocol.errors import Invalid
from interlock.protocol.options import Options
from interlock.protocol.states import ReviewKind
from interlock.protocol.values import Json
from interlock.runs import client_rewinds, client_threads
from interlock.runs.legs import Following
from interlock.runs.threads import get_thread

_ANSWERS, _RESUMING = "__pregel_resume_map", "__pregel_resuming"
# A parent graph hands these to a `RemoteGraph` whether it wants to or not.
_FROM_PARENTS = (_ANSWERS, _RESUMING, "__pregel_durability")
_END = "__end__"


def leg_for(call: Call, thread_id: UUID | None, body: bodies.NewRun, modes: list[str]) -> Leg:
    agent, given = assistants.agent_named(body.assistant_id), _options(body)
    parent, metadata = (_table(body.config.get(part)) for part in ("configurable", "metadata"))
    caller = values.storable(str(metadata.get("langgraph_checkpoint_ns") or ""))
    if thread_id and caller:
        thread_id = _own_thread(thread_id, agent)
    input = body.input
    if thread_id:
        input = inputs.without_masked_history(call.person, thread_id, input)
        input = inputs.without_made_up_results(thread_id, input)
    following = Following(
        stream_modes=modes,
        stream_subgraphs=body.stream_subgraphs,
        metadata=body.metadata,
        strategy=body.multitask_strategy,
        caller=caller,
        caller_input=caller and masked_values.digest(inputs.without_ids(body.input)),
    )
    _check_command(body, thread_id)
    earlier = _earlier_checkpoint(call, thread_id, body)
    if HEADER in call.request.headers:
        raise Invalid.at({HEADER: "Only /api/v1 takes this header."})
    if thread_id:
        resume = client_resumes.Resume(
            token=call.token,
            thread_id=thread_id,
            agent=agent,
            options=given,
            following=following,
            on_screen=client_resumes.from_checkpoint_map(body.checkpoint.checkpoint_map),
        )
        if body.command is not None:
            return _for_command(resume, body.command, earlier)
        if input is None:
            return _without_input(resume, earlier)
        if earlier and client_rewinds.is_a_place_for_input(earlier):
            return _rewound(resume, earlier, input)
        answers = _table(parent.get(_ANSWERS))
        if parent.get(_RESUMING) and (leg := client_resumes.from_parent_graph(resume, answers)):
            return leg
    return client_threads.start_leg(
        person=call.person,
        agent=agent,
        thread_id=thread_id,
        create_thread=body.if_not_exists == "create",
        input=input,
        options=given,
        following=following,
    )


def _for_command(
    resume: client_resumes.Resume, command: dict[str, Json], earlier: client_rewinds.Earlier | None
) -> Leg:
    if _resolves(command):
        return client_threads.resolve(
            person=resume.token.person, thread_id=resume.thread_id, following=resume.following
        )
    if earlier:
        return client_resumes.too_late(resume, earlier.decided, command["resume"])
    return client_resumes.with_answer(resume, command["resume"])


def _without_input(resume: client_resumes.Resume, earlier: client_rewinds.Earlier | None) -> Leg:
    """Such a run passes a breakpoint, or regenerates a reply."""
    if earlier is None:
        return client_resumes.past_breakpoint(resume)
    if any(review.kind == ReviewKind.BREAKPOINT for review in earlier.decided):
        return client_resumes.too_late(resume, earlier.decided, {"type": "approve"})
    return _rewound(resume, earlier, None)


def _rewound(resume: client_resumes.Resume, earlier: client_rewinds.Earlier, input: Json) -> Leg:
    return client_threads.start_from(
        earlier.step,
        person=resume.token.person,
        agent=resume.agent,
        input=input,
        options=resume.options,
        following=resume.following,
    )


def _table(given: Json) -> dict[str, Json]:
    return given if isinstance(given, dict) else {}


def _own_thread(thread_id: UUID, agent: str) -> UUID:
    """All remote agents of a parent inherit its thread id, and a thread has one agent."""
    is_taken = Thread.objects.filter(pk=thread_id).exclude(agent__in=["", agent]).exists()
    return uuid5(thread_id, agent) if is_taken else thread_id


def _options(body: bodies.NewRun) -> Options:
    """Without the ids that a client passes on from its own run. None of them reaches the graph."""
    config: dict[str, Json] = {k: v for k, v in body.config.items() if v is not None}
    for part in ("configurable", "metadata"):
        if isinstance(given := config.get(part), dict):
            config[part] = {
                name: value
                for name, value in given.items()
                if not options.is_reserved(name)
                or (part == "configurable" and _steers(name, value))
            }
    found = Options(config, body.context)
    found.check()
    return found


def _steers(name: str, value: Json) -> bool:
    """Left in, so that it is refused: its sender expects it to have an effect."""
    meant = name.startswith(("__pregel_", "checkpoint_")) and name not in _FROM_PARENTS
    return meant and value not in (None, "", {})


def _resolves(command: dict[str, Json] | None) -> bool:
    """Agent Chat UI's "Mark as resolved"."""
    given = {name: value for name, value in (command or {}).items() if value not in (None, [], {})}
    is_unanswered = (command or {}).get("resume") is None
    return is_unanswered and given in ({"goto": _END}, {"goto": [_END]})


def _check_command(body: bodies.NewRun, thread_id: UUID | None) -> None:
    if body.command is None:
        return
    problems = {
        f"command.{name}": "Only `resume` is supported, since this could get round a review."
        for name, value in body.command.items()
        if name != "resume" and value not in (None, [], {})
    }
    if _resolves(body.command):
        problems = {}
    elif not problems and body.command.get("resume") is None:
        problems["command.resume"] = "Give an answer. To answer null, send {INTERRUPT_ID: null}."
    if body.input not in (None, {}):
        problems["input"] = "Send an input or a command, and not both."
    if thread_id is None:
        problems["command"] = "A resume needs the thread that is waiting."
    if problems:
        raise Invalid.at(problems)


def _earlier_checkpoint(
    call: Call, thread_id: UUID | None, body: bodies.NewRun
) -> client_rewinds.Earlier | None:
    """Chat clients always name the checkpoint that they last saw, which is usually the latest."""
    named = {id for id in (body.checkpoint_id, body.checkpoint.checkpoint_id) if id is not None}
    if body.checkpoint.checkpoint_ns:
        raise Invalid.at({"checkpoint": "A run cannot start from a subgraph's checkpoint."})
    if not named:
        return None
    if thread_id is None or len(named) > 1:
        raise Invalid.at({"checkpoint": "Name one checkpoint, and the thread that has it."})
    return client_rewinds.earlier(get_thread(call.person, thread_id).pk, named.pop())
