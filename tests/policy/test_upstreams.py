import pytest

from interlock.policy import reading
from interlock.protocol.errors import SetupError

COMMAND, URL = 'command = ["bank"]\n', 'url = "https://bank.example/mcp"\n'


def read(entry, name="bank", services='services = ["shop"]\n'):
    return reading.parse(f"[mcp.{name}]\n{services}{entry}", "interlock.toml").upstreams


def test_an_entry_holds_for_50_seconds_and_trusts_no_hint():
    bank = read(COMMAND)["bank"]
    assert (bank.hold, bank.trust_read_only_hint) == (50, False)


def test_a_secret_is_filled_in_once():
    bank = read(URL + 'headers = { Authorization = "Bearer ${INTERLOCK_MCP_A}" }')["bank"]
    variables = {"INTERLOCK_MCP_A": r"\1${INTERLOCK_MCP_B}"}
    assert bank.filled(bank.headers["Authorization"], variables) == r"Bearer \1${INTERLOCK_MCP_B}"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("", "exactly one of 'command' and 'url'"),
        (COMMAND + URL, "exactly one of 'command' and 'url'"),
        ('command = "python bank.py"', "Write a list of words"),
        ("command = []", "Write a list of words"),
        ('command = ["bank", "${INTERLOCK_MCP_A}"]', "Pass secrets in 'env'"),
        ('url = "bank.example"', "starts with https://"),
        ('url = "https://me:hunter2@bank.example"', "has a password"),
        (URL + 'env = { A = "b" }', "only with a 'command'"),
        (COMMAND + 'headers = { A = "b" }', "only with a 'url'"),
        (URL + 'headers = { Authorization = "Bearer hunter2" }', "looks like a secret"),
        (COMMAND + 'env = { GITHUB_TOKEN = "hunter2" }', "looks like a secret"),
        (COMMAND + 'env = { URL = "${INTERLOCK_DATABASE_URL}" }', "Only a secret can be filled"),
        (COMMAND + "env = { PORT = 5 }", "one line of text"),
        (COMMAND + "hold = 50", "has no unit"),
        (COMMAND + 'hold = "2h"', "over an hour"),
        (COMMAND + 'holds = "2s"', "Did you mean 'hold'?"),
    ],
)
def test_a_mistake_is_named_and_quotes_no_secret(entry, words):
    with pytest.raises(SetupError) as raised:
        read(entry)
    assert words in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_an_entry_needs_services_and_a_name_that_fits_an_address():
    with pytest.raises(SetupError, match="the services that may use it"):
        read(COMMAND, services="")
    with pytest.raises(SetupError, match="part of an address"):
        read(COMMAND, name='"a/b"')
