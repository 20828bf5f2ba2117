"""Tunes the garbage collector for processes that import large libraries."""

import gc

# Python's 700 has it run many times within one request or step, whose objects are all still alive.
_YOUNG_OBJECTS = 5000


def collect_less_often() -> None:
    """Call it before the imports, which make many objects and hardly any garbage."""
    gc.set_threshold(_YOUNG_OBJECTS)


def settle() -> None:
    """Call it once all is imported. No later collection looks at that, or copies it in a fork."""
    gc.freeze()
