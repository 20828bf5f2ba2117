"""What becomes of each field in langgraph-cli's schema. A test holds these lists to that schema."""

import difflib
import sys
from collections.abc import Iterator

from interlock.protocol.values import Json

USED = ("graphs", "dependencies", "env", "source", "python_version", "store")
FOR_IMAGES = (
    "_INTERNAL_docker_tag",
    "api_version",
    "base_image",
    "dockerfile_lines",
    "image_distro",
    "keep_pkg_tools",
    "node_version",
    "pip_config_file",
    "pip_installer",
)
UNSUPPORTED = {
    "auth": "Interlock's own sign-in and roles apply, and its handlers never run",
    "checkpointer": "Interlock keeps checkpoints in its own Postgres",
    "encryption": "checkpoints and the store are NOT encrypted",
    "http": "its routes, CORS and header settings are not served",
    "priority": "runs start in the order in which they came",
    "ui": "its components are not served",
    "webhooks": "a run cannot name a webhook",
}
_STORE = {"ttl": "items stay in the store until they are deleted"}


def warnings(document: dict[str, Json]) -> Iterator[str]:
    known = [*USED, *FOR_IMAGES, *UNSUPPORTED, "$schema"]
    given = {name: value for name, value in document.items() if value not in (None, [], {})}
    for name in given:
        if name in UNSUPPORTED:
            yield f'"{name}" is not supported: {UNSUPPORTED[name]}.'
        elif name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            advice = f' Did you mean "{close[0]}"?' if close else ""
            yield f'"{name}" is not a field of langgraph.json, and is ignored.{advice}'
    if for_images := [f'"{name}"' for name in given if name in FOR_IMAGES]:
        yield f"Interlock builds no image, so it ignores {', '.join(for_images)}."
    store = given.get("store", {})
    for name in store if isinstance(store, dict) else ():
        if store[name] and name != "index":
            yield f'"store.{name}" is not supported: {_STORE.get(name, "it is ignored")}.'
    running = "{}.{}".format(*sys.version_info)
    if not f"{given.get('python_version', running)}.".replace("-", ".").startswith(f"{running}."):
        yield f'"python_version" is {given["python_version"]}, and the agents run on {running}.'
