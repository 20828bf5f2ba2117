"""Statements that are built once, by Django and by Postgres.

A run takes over a hundred small ones, and building each anew cost more than all else together.
"""

import functools
import inspect
import re
import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, ParamSpec, TypeVar

import psycopg
from django.db import connections, models
from django.db.models import QuerySet
from django.db.models.query import ModelIterable, get_related_populators

from interlock.protocol.values import storable

Arguments = ParamSpec("Arguments")
Row = TypeVar("Row")

_FIELD = re.compile(r"%\((\w+)\)s")


def execute(statement: str, params: Sequence[Any] = ()) -> list[Any]:
    """On Django's connection and in its transaction. The result is the rows, if there are any."""
    database: Any = connections["default"]
    database.queue(statement, params)
    rows: list[Any] = database.send()
    return rows


def later(statement: str, params: Sequence[Any] = ()) -> None:
    """In a transaction it shares the round trip of what comes next, which also raises its error."""
    database: Any = connections["default"]
    database.queue(statement, params)
    if not database.in_atomic_block:
        database.send()


def send() -> None:
    database: Any = connections["default"]
    database.send()


class Write:
    """An INSERT or UPDATE that every cycle makes several times, where `save()` costs too much.

    Each `%(name)s` in it takes that field of the row, as Django would store it.
    """

    def __init__(self, statement: str) -> None:
        self._names = _FIELD.findall(statement)
        self._statement = _FIELD.sub("%s", statement)

    def __call__(self, row: models.Model) -> None:
        database = connections["default"]
        fields: list[Any] = [row._meta.get_field(name) for name in self._names]
        params = [each.get_db_prep_save(getattr(row, each.attname), database) for each in fields]
        later(self._statement, params)
        # Otherwise a later `save()` would insert the row again.
        row._state.adding = False


class Query(Generic[Arguments, Row]):
    """For a function whose queryset depends on its arguments only as values to compare with.

    It is called once, with stand-ins for them. They may be UUIDs, texts, numbers or times, and
    are passed by position. A number must fit the column that it is compared with.
    """

    def __init__(self, build: Callable[Arguments, QuerySet[Any, Row]]) -> None:
        self._build = build

    @functools.cached_property
    def _compiled(self) -> "_Compiled":
        return _Compiled(self._build)

    def __call__(self, *args: Arguments.args, **_: Arguments.kwargs) -> list[Row]:
        compiled = self._compiled
        return compiled.rows(execute(compiled.statement, compiled.params(args)))

    def lock(self, *args: Arguments.args, **_: Arguments.kwargs) -> None:
        """For a query that is only there for its locks. It shares the next round trip."""
        later(self._compiled.statement, self._compiled.params(args))


def query(build: Callable[Arguments, QuerySet[Any, Row]]) -> Query[Arguments, Row]:
    return Query(build)


def first(rows: list[Row]) -> Row | None:
    return rows[0] if rows else None


def _stand_in(kind: type, number: int) -> Any:
    if kind is datetime:
        return datetime(1234, 5, 6, tzinfo=UTC) + timedelta(seconds=number)
    return {uuid.UUID: uuid.uuid4(), str: uuid.uuid4().hex, int: 1_987_654_321 + number}[kind]


class _Compiled:
    def __init__(self, build: Callable[..., Any]) -> None:
        kinds = [each.annotation for each in inspect.signature(build).parameters.values()]
        stand_ins = [_stand_in(kind, number) for number, kind in enumerate(kinds)]
        self.queryset = build(*stand_ins)
        self.compiler = self.queryset.query.get_compiler("default")
        statement, params = self.compiler.as_sql()
        params = [str(each) if isinstance(each, str) else each for each in params]
        self.order = [stand_ins.index(each) for each in params if each in stand_ins]
        if set(self.order) != set(range(len(kinds))):
            raise TypeError(f"{build.__name__} does more with an argument than compare with it.")
        # Constants are written out, so that Postgres can choose a partial index once for all.
        quote = psycopg.sql.quote
        parts = iter(
            "%s" if each in stand_ins else quote(each).replace("%", "%%") for each in params
        )
        self.statement = re.sub("%[%s]", lambda m: next(parts) if m[0] == "%s" else m[0], statement)
        self.columns = [column[0] for column in self.compiler.select]
        self.converters = self.compiler.get_converters(self.columns)

    def params(self, args: Sequence[Any]) -> list[Any]:
        return [storable(args[n]) if isinstance(args[n], str) else args[n] for n in self.order]

    def rows(self, found: list[Any]) -> list[Any]:
        if found and self.converters:
            found = list(self.compiler.apply_converters(found, self.converters))
        if self.queryset._iterable_class is ModelIterable:
            return [self._instance(row) for row in found]
        is_flat = self.queryset._iterable_class.__name__.startswith("Flat")
        return [row[0] for row in found] if is_flat else found

    @functools.cached_property
    def _layout(self) -> tuple[slice, list[str], list[Any]]:
        info, select = self.compiler.klass_info, self.compiler.select
        own = slice(info["select_fields"][0], info["select_fields"][-1] + 1)
        names = [column.target.attname for column in self.columns[own]]
        # The stubs describe a later Django.
        return own, names, get_related_populators(info, select, "default")  # type: ignore[call-arg]

    def _instance(self, row: Any) -> Any:
        own, names, related = self._layout
        made = self.queryset.model.from_db("default", names, row[own])
        for each in related:
            each.populate(row, made)
        for name, place in self.compiler.annotation_col_map.items():
            setattr(made, name, row[place])
        return made
