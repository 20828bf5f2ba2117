"""The guard's side in the executor: it names each call, and asks the worker for a verdict."""
