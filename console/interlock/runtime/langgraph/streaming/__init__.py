"""Reports a run's messages, steps and stream events to the worker."""
