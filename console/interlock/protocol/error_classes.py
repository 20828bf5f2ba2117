"""Judges what an error, with all its causes, proves about the call that raised it."""

import dis
import enum
import sys
import traceback
from collections.abc import Iterator
from pathlib import PurePath
from types import FrameType

from interlock.protocol.error_signs import Sign, package_of, sign_of

# Their frames lie between the guard and a tool's body.
_CALLERS = {"interlock", "langchain", "langchain_core", "langgraph", *sys.stdlib_module_names}


class Evidence(enum.Enum):
    # It was never sent, or it was refused.
    FAILED = enum.auto()
    # It was sent, and no answer says that it did not happen.
    IN_DOUBT = enum.auto()
    UNRECOGNISED = enum.auto()


def evidence(error: BaseException) -> Evidence:
    """Doubt anywhere in the chain of causes wins. Without it, a failure still needs proof."""
    if _has_doubt(error, excused=False, seen=set()):
        return Evidence.IN_DOUBT
    return Evidence.FAILED if _has_failed(error) else Evidence.UNRECOGNISED


def _has_doubt(error: BaseException, excused: bool, seen: set[int]) -> bool:
    """`excused`: a library has said that it could not connect, and this is why. That excuses one
    error of the operating system, but not an earlier timeout that was being handled."""
    if id(error) in seen:
        return False
    seen.add(id(error))
    sign = sign_of(error)
    if package_of(type(error)) in ("builtins", "socket", "ssl") and sign is not None:
        if sign == Sign.DOUBT and not excused:
            return True
        excused = False
    elif sign == Sign.NOT_SENT:
        excused = True
    elif sign == Sign.DOUBT or (sign == Sign.EITHER and not _was_turned_away(error, set())):
        return True
    inner = [*_causes(error), error.__context__]
    return any(_has_doubt(each, excused, seen) for each in inner if each is not None)


def _has_failed(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(_has_failed(member) for member in error.exceptions)
    if sign_of(error) == Sign.INVALID or _was_turned_away(error, set()):
        return True
    return _is_a_tools_refusal(error)


def _was_turned_away(error: BaseException, seen: set[int]) -> bool:
    """Whether the request was not sent or was refused, by the word of this error or of one that
    it wraps. An error that was merely being handled is no proof: a fallback may have been sent."""
    if id(error) in seen:
        return False
    seen.add(id(error))
    sign = sign_of(error)
    if sign not in (None, Sign.EITHER):
        return sign in (Sign.NOT_SENT, Sign.REFUSED)
    if isinstance(error, BaseExceptionGroup):
        return all(_was_turned_away(member, seen) for member in error.exceptions)
    causes = list(_causes(error))
    if sign == Sign.EITHER and not causes and error.__context__:
        causes = [error.__context__]
    return any(_was_turned_away(cause, seen) for cause in causes)


def _is_a_tools_refusal(error: BaseException) -> bool:
    """Whether it is a `ValueError` or `TypeError` from a `raise` in the tool's own code. One from
    `int(reply.text)`, or from a library, may come after the effect."""
    if not isinstance(error, ValueError | TypeError):
        return False
    chain = [error, *_causes(error), error.__context__]
    if any(each and sign_of(each) == Sign.BAD_REPLY for each in chain):
        return False
    if (last := error.__traceback__) is None:
        return True
    while last.tb_next:
        last = last.tb_next
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    packages = [_package(frame) for frame in frames if _package(frame) not in _CALLERS]
    # A compiled extension's frame has no instructions of its own.
    instruction = last.tb_frame.f_code.co_code[last.tb_lasti :][:1] if last.tb_lasti > 0 else b""
    raised = instruction == bytes([dis.opmap["RAISE_VARARGS"]])
    if not packages:
        # The body was never entered, because the arguments do not fit its signature.
        return isinstance(error, TypeError) and not raised
    if _package(last.tb_frame) in _CALLERS:
        return False
    folders = PurePath(last.tb_frame.f_code.co_filename).parts
    installed = "site-packages" in folders or "dist-packages" in folders
    return raised and (not installed or packages[-1] == packages[0])


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The errors that this one was made from on purpose."""
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    kept = [vars(error).get(name) for name in ("reason", "orig", "inner_exception")]
    for inner in (error.__cause__, *kept, *error.args, *members):
        if isinstance(inner, BaseException):
            yield inner
