"""`interlock.toml`: what tools do to the world, and what a run may spend. Pure."""
