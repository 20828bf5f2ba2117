from argparse import Namespace

from interlock.conf import project
from interlock.local.up import up


def run(options: Namespace) -> None:
    up(project.find(options.config), options.host, options.port, reload=options.reload)
