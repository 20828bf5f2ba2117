"""The store's routes."""

from typing import Any, Literal

from django.http import HttpResponse
from django.urls import path
from pydantic import BaseModel, ConfigDict, Field

from interlock.agent_server.base import Call, route
from interlock.protocol.values import Json
from interlock.runs.store import reading, writing


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Place(_Strict):
    namespace: list[str]
    key: str


class _NewItem(_Place):
    value: dict[str, Any]
    index: Literal[False] | list[str] | None = None


class _Lookup(_Strict):
    namespace: str
    key: str
    # No item expires, so there is nothing to refresh.
    refresh_ttl: bool = False


class _Search(_Strict):
    namespace_prefix: list[str] = []
    filter: dict[str, Any] = {}
    query: str = ""
    limit: int = Field(10, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)
    refresh_ttl: bool = False


class _Listing(_Strict):
    prefix: list[str] = Field([], max_length=100)
    suffix: list[str] = Field([], max_length=100)
    max_depth: int | None = Field(None, ge=1, le=1000)
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)


def put(call: Call) -> Json:
    writing.put(person=call.person, **dict(call.body(_NewItem)))
    return HttpResponse(status=204)


def get(call: Call) -> Json:
    """As on the Agent Server, an item that is not there is null."""
    wanted = call.query(_Lookup)
    return reading.get(call.person, wanted.namespace.split("."), wanted.key)


def delete(call: Call) -> Json:
    writing.delete(person=call.person, **dict(call.body(_Place)))
    return HttpResponse(status=204)


def search(call: Call) -> Json:
    wanted = call.body(_Search)
    items = reading.search(
        call.person,
        wanted.namespace_prefix,
        filter=wanted.filter,
        query=wanted.query,
        limit=wanted.limit,
        offset=wanted.offset,
    )
    return {"items": items}


def list_namespaces(call: Call) -> Json:
    return {"namespaces": reading.list_namespaces(call.person, **dict(call.body(_Listing)))}


ROUTES = [
    path("store/items", route(PUT=put, GET=get, DELETE=delete)),
    path("store/items/search", route(POST=search)),
    path("store/namespaces", route(POST=list_namespaces)),
]
