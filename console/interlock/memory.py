"""Tunes the garbage collector of a process that lives long."""

import gc

# Python's 700 has it run many times within one request or step, whose objects are all still alive.
_YOUNG_OBJECTS = 5000


def settle() -> None:
    """Call it once all is imported. No later collection looks at that, or copies it in a fork."""
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
