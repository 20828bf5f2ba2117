"""The audit trail: appending to it, searching it, and proving that it is whole."""
