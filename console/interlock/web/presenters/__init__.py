"""Turns rows into what a template shows: cards, fields, diffs and timelines."""
