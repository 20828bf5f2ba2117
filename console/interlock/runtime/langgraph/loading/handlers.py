"""Imports the `reconcile` and `compensate` functions that a policy names."""

from collections.abc import Callable
from typing import Any, cast

from interlock.conf.project import Project, policy_path
from interlock.protocol.errors import SetupError
from interlock.runtime.langgraph.loading import importing
from interlock.sdk import decorator

Handler = Callable[..., Any]


def problem(project: Project, named: dict[str, str]) -> str:
    """Why one of them cannot be used. Empty if all can. `named` has their targets, by place."""
    try:
        for place, target in named.items():
            _find(project, place, target)
    except SetupError as error:
        return str(error)
    return ""


def by_target(project: Project, named: dict[str, str]) -> dict[str, Handler]:
    """The policy may come from a worker with newer code. A function that is not here fails when it
    is called, which leaves the matter to a person."""
    found = {}
    for place, target in named.items():
        try:
            found[target] = _find(project, place, target)
        except SetupError as error:
            found[target] = _failing(str(error))
    return found


def _find(project: Project, place: str, target: str) -> Handler:
    try:
        handler = cast(Handler, importing.find(project.path.parent, target))
        decorator.check_handler(place.rpartition(".")[2], handler)
    except (Exception, SystemExit) as error:
        why = importing.explain(error, project)
        raise SetupError(f"{policy_path(project.path)}: {place}: {why}") from None
    return handler


def _failing(reason: str) -> Handler:
    def fail(_: object) -> None:
        raise SetupError(reason)

    return fail
