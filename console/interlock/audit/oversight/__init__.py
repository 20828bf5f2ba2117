"""The oversight report: how people decided in a period, worked out from the audit trail."""
