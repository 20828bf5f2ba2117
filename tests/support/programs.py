"""Finds the programs of the deployment tests. Run as a program, it fetches those that it lacks."""

import os
import shutil
import subprocess

from interlock.local import binaries


def nginx():
    # conda-forge's bin/nginx is a script that sets a prefix of its own.
    return shutil.which("nginx") or binaries.fetch("nginx", "nginx").with_name("sbin") / "nginx"


def docker_compose():
    """Never the machine's, which may be too old. Its `config` needs no Docker engine."""
    return binaries.fetch("docker-compose >=2.17", "docker-compose") / "docker-compose"


def pgbouncer():
    """conda-forge has none. As root on Debian, it is installed."""
    path = f"{os.environ['PATH']}:/usr/sbin"
    if not shutil.which("pgbouncer", path=path) and os.geteuid() == 0 and shutil.which("apt-get"):
        for words in (["update"], ["install", "--yes", "--no-install-recommends", "pgbouncer"]):
            subprocess.run(["apt-get", "-qq", *words], stdout=subprocess.DEVNULL)
    found = shutil.which("pgbouncer", path=path)
    assert found, "Install PgBouncer, with `apt-get install pgbouncer` for example."
    return found


def oldest_redis():
    return binaries.fetch("redis-server 6.2.*", "redis-6.2") / "redis-server"


def postgres_tools():
    return binaries.postgres_folder(None)


def postgres_with_pgvector():
    """Of the version that makes the tests' data folders."""
    return binaries.postgres_folder(binaries._major(postgres_tools()), with_pgvector=True)


if __name__ == "__main__":
    nginx()
    docker_compose()
    pgbouncer()
    oldest_redis()
    postgres_with_pgvector()
