"""Takes each call of a plain function with `@effect` to the guard."""

from typing import Any

from langchain_core.runnables import ensure_config

from interlock.runtime.langgraph.guard import arguments, call_keys, current, running
from interlock.runtime.langgraph.guard.calls import Call, current_call
from interlock.sdk.decorator import Invocation


class Journal:
    def run(self, invocation: Invocation) -> Any:
        call = self._call(invocation)
        return running.run(call, lambda _: invocation()) if call else invocation()

    async def arun(self, invocation: Invocation) -> Any:
        call = self._call(invocation)
        return await (running.arun(call, lambda _: invocation()) if call else invocation())

    def _call(self, invocation: Invocation) -> Call | None:
        if (outer := current_call.get()) and invocation.declaration in outer.own_marks:
            return None
        guard, name = current.required_guard(), invocation.function.__name__
        args, facts, identity, digest = arguments.of_function(invocation)
        declaration = guard.declarations.of(name, invocation.declaration)
        call = Call(guard=guard, name=name, args=args, digest=digest, declaration=declaration)
        call.config, call.identity, call.facts = ensure_config(), identity, facts
        return call_keys.name(call)
