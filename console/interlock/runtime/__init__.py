"""Runs agents: the Celery worker, the processes below it, and all that knows LangGraph."""
