"""Applies the rules of `interlock.toml` to calls, and stores what they said."""
