"""Checkpoints and the store, and the repair of a thread that a stopped run has left."""
