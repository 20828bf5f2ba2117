"""Runs and their threads: starting, queueing, recording, stopping and undoing them."""
