import inspect

from langchain.agents.middleware import HumanInTheLoopMiddleware


def gate_in(mode, tools):
    """An older LangChain has only the batched mode."""
    if "interrupt_mode" in inspect.signature(HumanInTheLoopMiddleware).parameters:
        return HumanInTheLoopMiddleware(tools, interrupt_mode=mode)
    return HumanInTheLoopMiddleware(tools)
