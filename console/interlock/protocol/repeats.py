"""Tells a loop that gets nowhere from one that makes progress.

An *exchange* is a tool call together with its result. A run makes progress with each exchange that
it has not had before, so only the repeats since the last new one count.
"""

from typing import TypeAlias

# By a short digest of each of the latest different exchanges: how often it has come since the last
# new one. The one that came last is at the end.
Exchanges: TypeAlias = dict[str, int]

# The longest cycle that is noticed. It keeps a run's row small.
_REMEMBERED = 40


def after(known: Exchanges, exchange: str) -> Exchanges:
    if exchange in known:
        return {key: known[key] for key in known if key != exchange} | {
            exchange: known[exchange] + 1
        }
    return dict.fromkeys(list(known)[1 - _REMEMBERED :], 0) | {exchange: 1}


def words(known: Exchanges, repeats: int) -> str:
    calls = sum(count > 1 for count in known.values())
    if calls > 1:
        return f"Went round the same {calls} calls {repeats} times, with the same results"
    return f"Made the same call {repeats} times"
