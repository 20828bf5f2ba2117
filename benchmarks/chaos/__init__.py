"""Approvals against a ledger that deduplicates nothing, while every part is being killed."""
