"""Tells people of cards and failures: an outbox in Postgres, and its senders."""
