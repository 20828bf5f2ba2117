from interlock.models.audit import AuditEntry, Verification
from interlock.models.deliveries import Delivery, Subscription
from interlock.models.effects import Effect
from interlock.models.legs import Batch, Leg, Showing, Step
from interlock.models.people import Person, Token
from interlock.models.receipts import Receipt
from interlock.models.reviews import Review, Veto
from interlock.models.rules import Rulebook, Ruling, Vote
from interlock.models.runs import Attempt, Message, Run, Secret, Thread
from interlock.models.workers import Agent, Stop, Worker

__all__ = [
    "Agent",
    "Attempt",
    "AuditEntry",
    "Batch",
    "Delivery",
    "Effect",
    "Leg",
    "Message",
    "Person",
    "Receipt",
    "Review",
    "Rulebook",
    "Ruling",
    "Run",
    "Secret",
    "Showing",
    "Step",
    "Stop",
    "Subscription",
    "Thread",
    "Token",
    "Verification",
    "Veto",
    "Vote",
    "Worker",
]
