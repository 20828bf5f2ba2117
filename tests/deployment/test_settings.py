import json
import os
import subprocess
import sys
from ipaddress import ip_network

import pytest

from interlock.conf import logs, variables
from interlock.protocol.errors import SetupError
from interlock.web.middleware.proxy import client_of
from tests.support.cluster import ROOT, compose_config
from tests.support.console import clean_environment

SECRETS = {"POSTGRES_PASSWORD": "hunter2", "INTERLOCK_SECRET_KEY": "key"}


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(missing):
    said = compose_config(**{name: text for name, text in SECRETS.items() if name != missing})
    assert said.returncode != 0
    assert missing in said.stderr


def test_compose_passes_the_users_variables_on_and_mounts_their_project(tmp_path):
    names = ("URL", "OIDC_ISSUER", "EMAIL_HOST", "NOTIFY_PAGER", "TRUSTED_PROXIES")
    given = {f"INTERLOCK_{name}": name.lower() for name in names}
    said = compose_config(**SECRETS, **given, INTERLOCK_PROJECT=tmp_path)
    web, worker = map(json.loads(said.stdout)["services"].get, ("web", "worker"))
    for service in (web, worker):
        variables, data = service["environment"], service["volumes"][0]
        assert variables.items() >= given.items()
        assert [name for name in variables if "hunter2" in variables[name]] == [
            "INTERLOCK_DATABASE_URL"
        ]
        assert (service["init"], data["source"]) == (True, "data")
        assert variables["INTERLOCK_AUDIT_DIR"].startswith(data["target"] + "/")
    project = worker["build"]["additional_contexts"]["project"]
    assert worker["volumes"][1]["source"] == project == str(tmp_path)


def test_djangos_deployment_check_is_clean_with_an_https_url():
    variables = clean_environment(
        INTERLOCK_URL="https://interlock.example.com", INTERLOCK_SECRET_KEY=os.urandom(32).hex()
    )
    command = [sys.executable, ROOT / "manage.py", "check", "--deploy"]
    said = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert (said.stdout, said.stderr) == ("System check identified no issues (0 silenced).\n", "")


@pytest.mark.parametrize(
    ("peer", "forwarded", "client"),
    [
        ("192.0.2.1", "192.0.2.2", "192.0.2.1"),
        ("10.0.0.1", "192.0.2.3, 192.0.2.2, 10.0.0.2", "192.0.2.2"),
        ("::ffff:10.0.0.1", "2001:db8::1", "2001:db8::1"),
        ("10.0.0.1", "192.0.2.3, nonsense", "10.0.0.1"),
        ("10.0.0.1", "", "10.0.0.1"),
    ],
)
def test_the_client_is_the_last_address_that_is_no_trusted_proxy(peer, forwarded, client):
    assert client_of(peer, forwarded, [ip_network("10.0.0.0/8")]) == client


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("INTERLOCK_TRUSTED_PROXIES", variables.trusted_proxies),
        ("INTERLOCK_RETENTION_DAYS", variables.retention_days),
        ("INTERLOCK_LOG_FORMAT", logs.are_json),
    ],
)
def test_a_variable_is_off_by_default_and_refused_when_malformed(monkeypatch, name, read):
    assert not read()
    monkeypatch.setenv(name, "yes")
    with pytest.raises(SetupError, match=name):
        read()
