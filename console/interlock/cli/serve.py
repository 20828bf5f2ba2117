import logging
import resource
from argparse import Namespace
from importlib import import_module

from interlock.conf import project
from interlock.local import checks
from interlock.runtime.worker.main import run_worker

logger = logging.getLogger(__name__)

# Each waiting caller has a socket, and the usual limit is 1,024. macOS allows no more than this.
_OPEN_FILES = 10_240


def web(options: Namespace) -> None:
    checks.port_is_free(options.host, options.port)
    _warn_without_redis()
    _allow_more_open_files()
    # Daphne applies these to what it sends too, and one card may hold a megabyte, escaped.
    limits = [f"--websocket-max-{what}-size={32 * 2**20}" for what in ("message", "frame")]
    # Importing Daphne installs its event loop, which no other command should get.
    import_module("daphne.cli").CommandLineInterface().run(
        [
            *limits,
            "-v",
            "0",
            "-b",
            options.host,
            "-p",
            str(options.port),
            "interlock.asgi:application",
        ]
    )


def worker(options: Namespace) -> None:
    path = project.read(project.find(options.config)).path
    _warn_without_redis()
    run_worker(path, options.python, options.imports_listing, is_alone=options.of_up)


def _allow_more_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_OPEN_FILES, hard)), hard))


def _warn_without_redis() -> None:
    """No reason not to start: deciding and cancelling work without Redis."""
    try:
        checks.redis_answers()
    except checks.RedisUnreachable as error:
        logger.warning("%s No run starts until it answers.", error)
