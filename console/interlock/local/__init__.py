"""`interlock up`: every part on one machine, with a private Postgres and Redis."""
