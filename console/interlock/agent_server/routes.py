from django.urls import path, re_path

from interlock.agent_server import assistants, runs, threads
from interlock.agent_server.base import route

_THREAD = "threads/<thread_id>"
_RUN = f"{_THREAD}/runs/<run_id>"

urlpatterns = [
    path("info", route(GET=assistants.info)),
    path("assistants/search", route(POST=assistants.search)),
    path("assistants/<assistant_id>", route(GET=assistants.get)),
    path("threads", route(POST=threads.create)),
    path("threads/search", route(POST=threads.search)),
    path(_THREAD, route(GET=threads.get)),
    path(f"{_THREAD}/history", route(POST=threads.history)),
    path(f"{_THREAD}/state", route(GET=threads.get_state)),
    path(f"{_THREAD}/state/checkpoint", route(POST=threads.get_state_at)),
    path(f"{_THREAD}/state/<checkpoint_id>", route(GET=threads.get_state)),
    path(f"{_THREAD}/runs", route(GET=runs.index, POST=runs.create)),
    path(f"{_THREAD}/runs/wait", route(POST=runs.wait)),
    path(f"{_THREAD}/runs/stream", route(POST=runs.stream)),
    path(_RUN, route(GET=runs.get)),
    path(f"{_RUN}/join", route(GET=runs.join)),
    path(f"{_RUN}/stream", route(GET=runs.join_stream)),
    path(f"{_RUN}/cancel", route(POST=runs.cancel)),
    path("runs", route(POST=runs.create)),
    path("runs/wait", route(POST=runs.wait)),
    path("runs/stream", route(POST=runs.stream)),
    re_path("", route()),
]
