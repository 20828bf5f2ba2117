"""Finds the programs of the deployment tests. Run as a program, it fetches those that it lacks."""

import shutil

from interlock.local import binaries


def nginx():
    # conda-forge's bin/nginx is a script that sets a prefix of its own.
    return shutil.which("nginx") or binaries.fetch("nginx", "nginx").with_name("sbin") / "nginx"


def docker_compose():
    """Never the machine's, which may be too old. Its `config` needs no Docker engine."""
    return binaries.fetch("docker-compose >=2.17", "docker-compose") / "docker-compose"


def postgres_tools():
    return binaries.postgres_folder(None)


def postgres_with_pgvector():
    """Of the version that makes the tests' data folders."""
    return binaries.postgres_folder(binaries._major(postgres_tools()), with_pgvector=True)


if __name__ == "__main__":
    nginx()
    docker_compose()
    postgres_with_pgvector()
