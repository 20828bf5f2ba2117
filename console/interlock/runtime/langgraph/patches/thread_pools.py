"""Tells a pool's threads which task and which call they work for.

Python's pools do not pass context variables on, so a tool that is called in one would have no name
in the journal.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from interlock.runtime.langgraph.guard import call_keys
from interlock.runtime.langgraph.guard.calls import setting
from interlock.sdk.decorator import current_key


def install() -> None:
    submit = ThreadPoolExecutor.submit

    def carrying_submit(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, call_keys.carried(function), *args, **kwargs)

    ThreadPoolExecutor.submit = carrying_submit  # type: ignore[method-assign]


async def problem() -> str:
    with setting(current_key, "probe"), ThreadPoolExecutor() as pool:
        found = pool.submit(current_key.get).result()
    return "" if found == "probe" else "a pool's thread did not know its call"
