from argparse import Namespace

from interlock.accounts import services


def add(options: Namespace) -> None:
    name = services.add_service(options.name).username
    print(f"Added the service {name}. Give it a token with: interlock token create {name}")
