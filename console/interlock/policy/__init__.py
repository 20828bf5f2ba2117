"""`interlock.toml`: what tools do, what a run may spend, and who must approve a call. Pure."""
