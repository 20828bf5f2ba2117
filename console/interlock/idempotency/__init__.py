"""Carries out a request or a form once, however often it is sent."""
