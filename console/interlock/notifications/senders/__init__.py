"""Sends one notice to one destination. Only this package reads the destinations' secrets."""
