from interlock.models.audit import AuditEntry, Verification
from interlock.models.deliveries import Delivery, Subscription
from interlock.models.discussions import Comment, Handover
from interlock.models.effects import Effect, Proposal
from interlock.models.feeds import Feed, Seal
from interlock.models.gateway import GatewayRequest
from interlock.models.grants import Grant
from interlock.models.legs import Batch, Leg, Showing, Step
from interlock.models.outside_calls import OutsideCall
from interlock.models.people import Person, Token
from interlock.models.pieces import Piece
from interlock.models.receipts import BulkResult, Receipt, SentForm
from interlock.models.reviews import Preview, Review, Veto
from interlock.models.rules import LimitUse, PolicyVersion, Rulebook, Ruling, Vote
from interlock.models.runs import Attachment, Attempt, LegalHold, Message, Run, Secret, Thread
from interlock.models.schedules import Firing, Schedule
from interlock.models.sightings import CardPart, Sighting
from interlock.models.store import EmbeddingRequest, StoreIndex, StoreWriter
from interlock.models.usage import HourUsage, RunUsage
from interlock.models.workers import Agent, Project, Stop, Worker

__all__ = [
    "Agent",
    "Attachment",
    "Attempt",
    "AuditEntry",
    "Batch",
    "BulkResult",
    "CardPart",
    "Comment",
    "Delivery",
    "Effect",
    "EmbeddingRequest",
    "Feed",
    "Firing",
    "GatewayRequest",
    "Grant",
    "Handover",
    "HourUsage",
    "Leg",
    "LegalHold",
    "LimitUse",
    "Message",
    "OutsideCall",
    "Person",
    "Piece",
    "PolicyVersion",
    "Preview",
    "Project",
    "Proposal",
    "Receipt",
    "Review",
    "Rulebook",
    "Ruling",
    "Run",
    "RunUsage",
    "Schedule",
    "Seal",
    "Secret",
    "SentForm",
    "Showing",
    "Sighting",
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
