from django.urls import re_path

from interlock.agent_server import assistants, crons, runs, store, threads
from interlock.agent_server.base import route

urlpatterns = [
    *assistants.ROUTES,
    *threads.ROUTES,
    # Before the runs, whose routes would take "crons" for a run's id.
    *crons.ROUTES,
    *runs.ROUTES,
    *store.ROUTES,
    re_path("", route()),
]
