from argparse import Namespace
from pathlib import Path

from interlock.conf import environment, project
from interlock.conf.environment import installing


def run(options: Namespace) -> None:
    config_path = project.read(project.find(options.config)).path
    into = Path(options.folder).expanduser().resolve()
    installing.install(config_path, into)
    prepared = environment.prepare(config_path, str(into))
    print(f"The project is installed. Run its agents with --python {prepared.python}")
