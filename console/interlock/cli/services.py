from argparse import Namespace

from interlock.accounts import services
from interlock.cli.output import line, moment, table
from interlock.conf import project
from interlock.governance.rules import projects, versions
from interlock.protocol.errors import Invalid


def add(options: Namespace) -> None:
    name = services.add_service(options.name).username
    print(f"Added the service {name}. {_governed(name)}")
    print(f"Give it a token with: interlock token create {name}")


def change(options: Namespace) -> None:
    if options.active is None and options.config is None:
        raise Invalid("Nothing to change. See `interlock service set --help`.")
    if options.config is not None:
        found = project.read(project.find(options.config))
        graphs = [graph.name for graph in found.graphs]
        services.move(options.name, projects.Folder(str(project.policy_path(found.path)), graphs))
    if options.active is not None:
        services.set_active(options.name, options.active)
    service = services.named(options.name)
    state = "active" if service.is_active else "deactivated"
    print(f"{service.username} is {state}. {_governed(service.username)}")


def index(options: Namespace) -> None:
    rows = [
        [
            service.username,
            "active" if service.is_active else "deactivated",
            service.token_count,
            moment(service.last_used_at),
            service.policy_path or "none yet",
        ]
        for service in services.list_services()
    ]
    headings = ["NAME", "STATE", "TOKENS", "LAST USED", "POLICY"]
    none = ["There are no services. Add one with: interlock service add NAME"]
    print(*(table(headings, rows) if rows else none), sep="\n")


def _governed(name: str) -> str:
    path = services.named(name).policy_path
    if path and versions.of_agent(name).digest:
        return f"Its policy is {line(path)}."
    return "Its calls are reviewed, unless a policy says otherwise."
