"""Keeps secret arguments out of every row that a page or an export reads."""
