"""Runs that start by the clock. A schedule is locked before its thread, and after its author."""
