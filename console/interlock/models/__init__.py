from interlock.models.audit import AuditEntry
from interlock.models.effects import Effect
from interlock.models.people import Person, Token
from interlock.models.reviews import Review, Veto
from interlock.models.runs import Attempt, Message, Run, Thread
from interlock.models.workers import Agent, Worker

__all__ = [
    "Agent",
    "Attempt",
    "AuditEntry",
    "Effect",
    "Message",
    "Person",
    "Review",
    "Run",
    "Thread",
    "Token",
    "Veto",
    "Worker",
]
