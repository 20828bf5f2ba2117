"""Finds the functions that some code names, without running any of it."""

import functools
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_LIBRARIES = ("langchain", "langgraph", "deepagents", "pydantic", "interlock.")
_STANDARD = sysconfig.get_path("stdlib")


def functions_from(roots: Iterable[Any]) -> set[FunctionType]:
    """Those among `roots`, and all that they name in turn. It may miss one that is looked up."""
    found: set[FunctionType] = set()
    waiting = list(roots)
    while waiting:
        thing = waiting.pop()
        # Not isinstance(): it would wake lazy proxies by reading their __class__.
        kind = type(thing)
        if kind is MethodType:
            waiting.append(thing.__func__)
        elif kind is functools.partial:
            waiting += [thing.func, *thing.args]
        elif kind.__module__ == "langgraph.func":
            # A `@task`.
            waiting.append(getattr(thing, "func", None))
        elif kind is FunctionType and thing not in found:
            found.add(thing)
            waiting += _named_by(thing)
    return found


def _named_by(function: FunctionType) -> Iterator[Any]:
    yield vars(function).get("__wrapped__")
    if _is_of_library(function):
        return
    names = set(_names_in(function.__code__))
    things = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        # A cell may still be empty.
        with suppress(ValueError):
            things.append(cell.cell_contents)
    for thing in things:
        yield from map(vars(thing).get, names) if type(thing) is ModuleType else [thing]


def _is_of_library(function: FunctionType) -> bool:
    file = function.__code__.co_filename
    is_standard = file.startswith(_STANDARD) and "site-packages" not in file
    return is_standard or str(function.__globals__.get("__name__")).startswith(_LIBRARIES)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
