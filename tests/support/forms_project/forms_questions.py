"""Graphs that ask, each with blocking nodes and with awaited ones."""

from forms_kit import Work, awaited, die_once, doing, in_a_row, side_by_side
from kit_tools import mark, until_released
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt


def asking(*questions):
    def node(state):
        answers = [[question, interrupt(question)] for question in questions]
        mark(state["bench"], f"answered {questions[0]}")
        return {"answers": answers}

    return node


def ask_about(item):
    return {"answers": [[item, interrupt(item)]]}


def insist(state):
    while not isinstance(age := interrupt("Age?"), int):
        mark(state["bench"], repr(age), "refused")
    return {"answers": [age]}


def come_back(state):
    age = interrupt("Age?")
    return Command(update={"answers": [age]}) if isinstance(age, int) else Command(goto="ask")


def die_between_questions(state):
    first = interrupt("Sure?")
    die_once(state["bench"])
    second = interrupt("Sure?")
    die_once(state["bench"], "later deaths")
    return {"answers": [first, second]}


def ask_for_each(state):
    return {"answers": [interrupt("Next?") for _ in range(state["given"])]}


def build(form):
    def nodes(**named):
        return {name: form(node) for name, node in named.items()}

    sent = StateGraph(Work).add_node("ask", form(ask_about))
    sent.add_conditional_edges(START, lambda state: [Send("ask", item) for item in state["given"]])
    inner = in_a_row(nodes(prepare=doing("prepared"), ask=asking("a1", "a2")))
    pair = side_by_side(nodes(b=asking("b1", "b2"), c=asking("c1")))
    return {
        "parallel": side_by_side(nodes(a=asking("a1", "a2"), b=asking("b1"), c=doing("worked"))),
        "sent": sent.compile(),
        "siblings": side_by_side({"left": inner, "right": pair}),
        "nested": in_a_row({"middle": in_a_row({"inner": inner}), **nodes(last=asking("z"))}),
        "insisting": in_a_row(nodes(ask=insist)),
        "coming_back": in_a_row(nodes(ask=come_back)),
        "dying": in_a_row({"inner": in_a_row(nodes(ask=die_between_questions))}),
        "collecting": in_a_row(nodes(ask=ask_for_each)),
        "unsaved_question": in_a_row({"inner": in_a_row(nodes(a=asking("a")), checkpointer=False)}),
    }


for _suffix, _form in (("sync", lambda node: node), ("async", awaited)):
    globals().update({f"{name}_{_suffix}": graph for name, graph in build(_form).items()})


_one = in_a_row({"ask": lambda state: ask_about(state["given"])})
crowd = StateGraph(Work).add_node("ask", lambda state: _one.invoke(state))
crowd.add_conditional_edges(
    START, lambda state: [Send("ask", {"given": n}) for n in range(state["given"])]
)


def steps(*words, **options):
    return in_a_row({word: doing(word) for word in words}, **options)


def dying_after(subgraph):
    def node(state):
        try:
            return subgraph.invoke(state)
        finally:
            die_once(state["bench"])

    return node


def hold(state):
    mark(state["bench"], "held")
    until_released(state["bench"])


stop_before = steps("a", "b", "c", interrupt_before=["a", "c"])
stop_after = steps("a", "b", "c", interrupt_after=["a", "c"])
stop_everywhere = steps("a", "b", interrupt_before="*")
stop_then_ask = in_a_row({"ask": asking("a1", "a2")}, interrupt_before=["ask"])
stop_beside_question = side_by_side(
    {"left": steps("a", "b", interrupt_before=["b"]), "right": asking("q")}
)
stop_inside_and_after = in_a_row(
    {"a": doing("a"), "inner": steps("b", "c", interrupt_after=["b"]), "d": doing("d")},
    interrupt_after=["inner"],
)
stop_at_inner_end = in_a_row(
    {"inner": dying_after(steps("a", interrupt_after=["a"])), "b": doing("b")}
)
unsaved_stop = in_a_row({"inner": steps("a", "b", interrupt_before=["b"], checkpointer=False)})
draining, draining_unsaved = (
    in_a_row(
        {"inner": in_a_row({"hold": hold, "a": doing("a")}, checkpointer=kept), "b": doing("b")}
    )
    for kept in (None, False)
)
