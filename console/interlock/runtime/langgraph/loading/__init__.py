"""Imports a project's graphs, and describes their tools and gates."""
