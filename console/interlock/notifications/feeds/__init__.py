"""Sends the audit trail on from a stored cursor: whole to a webhook, or as spans to a collector."""
