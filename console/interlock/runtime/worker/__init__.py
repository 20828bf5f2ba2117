"""The worker: a Celery task per attempt, and the threads that hold leases and sweep."""
