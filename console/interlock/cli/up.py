from argparse import Namespace

from interlock.conf import project
from interlock.local.up import up


def run(options: Namespace) -> None:
    config_path = project.find(options.config)
    up(config_path, options.host, options.port, python=options.python, reload=options.reload)
