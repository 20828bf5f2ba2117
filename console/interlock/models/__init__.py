from interlock.models.audit import AuditEntry, Verification
from interlock.models.deliveries import Delivery, Subscription
from interlock.models.effects import Effect, Proposal
from interlock.models.legs import Batch, Leg, Showing, Step
from interlock.models.people import Person, Token
from interlock.models.receipts import BulkResult, Receipt, SentForm
from interlock.models.reviews import Review, Veto
from interlock.models.rules import Rulebook, Ruling, Vote
from interlock.models.runs import Attachment, Attempt, Message, Run, Secret, Thread
from interlock.models.schedules import Firing, Schedule
from interlock.models.store import EmbeddingRequest, StoreIndex, StoreWriter
from interlock.models.workers import Agent, Stop, Worker

__all__ = [
    "Agent",
    "Attachment",
    "Attempt",
    "AuditEntry",
    "Batch",
    "BulkResult",
    "Delivery",
    "Effect",
    "EmbeddingRequest",
    "Firing",
    "Leg",
    "Message",
    "Person",
    "Proposal",
    "Receipt",
    "Review",
    "Rulebook",
    "Ruling",
    "Run",
    "Schedule",
    "Secret",
    "SentForm",
    "Showing",
    "Step",
    "Stop",
    "StoreIndex",
    "StoreWriter",
    "Subscription",
    "Thread",
    "Token",
    "Verification",
    "Veto",
    "Vote",
    "Worker",
]
