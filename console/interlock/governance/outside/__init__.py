"""The calls of agents that run elsewhere, which pass the same guard as hosted ones."""
