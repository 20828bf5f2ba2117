from django.urls import re_path

from interlock.agent_server import assistants, runs, threads
from interlock.agent_server.base import route

urlpatterns = [*assistants.ROUTES, *threads.ROUTES, *runs.ROUTES, re_path("", route())]
