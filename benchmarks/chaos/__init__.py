"""Approvals against a ledger that deduplicates nothing, while parts die, go silent and fill up."""
