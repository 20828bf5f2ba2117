"""Signing in: with a password and a second factor, or through an identity provider."""
