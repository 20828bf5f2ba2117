from interlock.models.audit import AuditEntry, Verification
from interlock.models.effects import Effect
from interlock.models.people import Person, Token
from interlock.models.reviews import Review, Veto
from interlock.models.runs import Attempt, Message, Run, Secret, Thread
from interlock.models.workers import Agent, Stop, Worker

__all__ = [
    "Agent",
    "Attempt",
    "AuditEntry",
    "Effect",
    "Message",
    "Person",
    "Review",
    "Run",
    "Secret",
    "Stop",
    "Thread",
    "Token",
    "Verification",
    "Veto",
    "Worker",
]
