"""The client of the call API, for agents that run elsewhere. It needs no Django.

`openai_agents` and `pydantic_ai` are its adapters. Every other submodule is internal.
"""

from interlock.client.answers import Answer
from interlock.client.client import Client
from interlock.client.errors import (
    AlreadyExecuted,
    Answered,
    BadRequest,
    ClientError,
    Refused,
    StillPending,
    Unreachable,
    Unsettled,
)
from interlock.client.scopes import scope

__all__ = [
    "AlreadyExecuted",
    "Answer",
    "Answered",
    "BadRequest",
    "Client",
    "ClientError",
    "Refused",
    "StillPending",
    "Unreachable",
    "Unsettled",
    "scope",
]
