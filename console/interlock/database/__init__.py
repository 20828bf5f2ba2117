"""Django's PostgreSQL backend, mended for outages, and prepared statements for the busy paths."""
