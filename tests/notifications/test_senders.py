"""What each channel really puts on the wire."""

import base64
import dataclasses
import io
import json
import logging
import re
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from aiosmtpd.smtp import AuthResult
from apprise import Apprise

from interlock.notifications.senders import wording
from interlock.notifications.senders.sending import Sender
from interlock.policy import reading
from interlock.protocol.errors import SetupError
from interlock.protocol.notices import Event, Failure, Notice, Subject
from tests.support import receivers
from tests.support.console import free_port

# Apprise imports it while it loads its plugins.
pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated:DeprecationWarning")

LINK = "https://console.example.com/?review=0b6f1c1e-52d7-4c0e-9d55-3f0d5c7a9e11"
LOUD = "<!channel> @everyone <at>Al</at> [a](http://b.co) *c* _d_ `e` &lt;\r\nBcc: f@g.co\u202e"
QUIET = "channel everyone at Al at a http b co c d e lt Bcc f g co"
CHAT, MAIL = 'apprise = "INTERLOCK_NOTIFY_URL"', 'email = "deciders"'
HOOK = 'webhook = "INTERLOCK_NOTIFY_URL"\nsecret = "INTERLOCK_NOTIFY_SECRET"'
# A URL, and the attribute of Apprise's plugin that holds the service's address.
SLACK = "slack://T1/B2/c3", "webhook_url"
DISCORD = f"discord://{'1' * 18}/{'t' * 64}", "notify_url"
NOTICE = Notice(
    id="1f",
    event=Event.REVIEW_OPENED,
    at=datetime.now(UTC),
    agent="billing",
    run_id="r",
    thread_id="t",
    link=LINK,
    address="rosa@example.com",
    review=Subject(
        id="v",
        kind="tool_call",
        status="pending",
        version=1,
        tool=LOUD,
        rules=["large refunds"],
        groups=["finance"],
        expires_at=datetime(2030, 1, 2, 3, 4, tzinfo=UTC),
    ),
)


def destination(entry):
    return reading.parse(f'[[notify]]\nname = "team"\n{entry}', "interlock.toml").destinations[0]


@pytest.fixture
def sender(monkeypatch):
    def make(entry, url="", seconds=30, **variables):
        given = {"INTERLOCK_NOTIFY_URL": url, "INTERLOCK_NOTIFY_SECRET": receivers.SECRET}
        for name, value in (given | variables).items():
            monkeypatch.setenv(name, value)
        return Sender(destination(entry), seconds)

    return make


@pytest.fixture
def web():
    with receivers.Receiver() as receiver:
        yield receiver


@pytest.fixture
def log():
    """What reaches the root logger, as in a worker. `caplog` also listens below it."""
    handler = logging.StreamHandler(io.StringIO())
    logging.getLogger().addHandler(handler)
    yield handler.stream
    logging.getLogger().removeHandler(handler)


@pytest.fixture
def tls(tmp_path, monkeypatch):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(name, str(tmp_path / "loopback.pem"))
    return receivers.certificate(tmp_path / "loopback.pem")


def assert_inert(post):
    sent = json.dumps(post.json).replace(f"<{LINK}|Open the card>", LINK)
    assert QUIET in sent
    assert re.findall(r"[@<`*]|mention|b\.co", sent) == []
    assert LINK in sent


@pytest.mark.parametrize("options", ["", "?format=markdown", "?format=text"])
@pytest.mark.parametrize(("url", "attribute"), [SLACK, DISCORD])
def test_a_model_cannot_ping_slack_or_discord(sender, web, monkeypatch, url, attribute, options):
    monkeypatch.setattr(type(Apprise.instantiate(url)), attribute, f"http://{web.host}/chat")
    assert sender(CHAT, url + options).send(NOTICE) is None
    assert_inert(*web.posts)


def test_a_model_cannot_ping_teams(sender, tls):
    with receivers.Receiver(tls) as web:
        assert sender(CHAT, f"workflows://{web.host}/flow/signature").send(NOTICE) is None
    assert_inert(*web.posts)


@pytest.mark.parametrize("name", ["issue_refund", "get-weather", "überweisen"])
def test_an_ordinary_tool_name_is_left_alone(name):
    assert wording.inert(name) == name


def test_a_model_cannot_add_a_header_to_mail(sender):
    with receivers.mail_server() as box:
        mail = sender(MAIL, **box.variables)
        assert mail.send(NOTICE) is None
        refused = mail.send(dataclasses.replace(NOTICE, address="nobody@example.com"))
    assert refused.reason == "The mail server refused the recipient with 550."
    [(recipients, message)] = box.mail
    assert recipients == ["rosa@example.com"]
    assert "Bcc" not in message
    assert message["Subject"] == f"Review: billing asks to run {QUIET}"
    assert message.get_content().splitlines()[2:] == [
        "Rule: large refunds",
        "For: finance",
        "Expires: 2030-01-02 03:04 UTC",
        f"Open the card: {LINK}",
    ]


def test_mail_signs_in_over_starttls_and_checks_the_certificate(sender, tls, monkeypatch):
    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == b"hunter2", handled=False)

    with receivers.mail_server(tls_context=tls, authenticator=check, auth_required=True) as box:
        given = box.variables | {"INTERLOCK_EMAIL_SECURITY": "", "INTERLOCK_EMAIL_USER": "me"}
        wrong = sender(MAIL, **given, INTERLOCK_EMAIL_PASSWORD="hunter3")
        right = sender(MAIL, **given, INTERLOCK_EMAIL_PASSWORD="hunter2")
        assert wrong.send(NOTICE).reason == "The mail server refused the user or the password."
        assert right.send(NOTICE) is None
        monkeypatch.delenv("SSL_CERT_FILE")
        assert right.send(NOTICE).reason == "Its TLS certificate is not trusted."
    assert len(box.mail) == 1


def test_mail_does_not_fall_back_to_plain_text(sender):
    with receivers.mail_server() as box:
        mail = sender(MAIL, **box.variables | {"INTERLOCK_EMAIL_SECURITY": "starttls"})
        assert "no STARTTLS" in mail.send(NOTICE).reason
    assert box.mail == []


def test_a_webhook_verifies_with_the_old_secret_and_the_new(sender, web):
    new = "whsec_" + base64.b64encode(bytes(range(32))).decode()
    both = f"{receivers.SECRET} {new}"
    assert sender(HOOK, f"http://{web.host}/in", INTERLOCK_NOTIFY_SECRET=both).send(NOTICE) is None
    [post] = web.posts
    assert post.verified() == post.verified(new)
    assert_inert(post)


@pytest.mark.parametrize(("entry", "scheme"), [(HOOK, "http"), (CHAT, "json")])
def test_no_redirect_is_followed_and_no_failure_quotes_the_url(sender, web, log, entry, scheme):
    web.answers["moved"] = 307
    moved = sender(entry, f"{scheme}://{web.host}/moved/hunter2").send(NOTICE).reason
    dead = sender(entry, f"{scheme}://127.0.0.1:{free_port()}/hunter2").send(NOTICE).reason
    assert "answered 307" in moved
    assert re.search("refused the connection|could not be reached", dead)
    assert len(web.posts) == 1
    assert "hunter2" not in moved + dead + log.getvalue()


@pytest.mark.parametrize(
    ("status", "retry_after", "follows"),
    [
        (500, None, {}),
        (408, None, {}),
        (429, None, {"hold_seconds": 30}),
        (429, "120", {"hold_seconds": 120}),
        (429, "soon", {"hold_seconds": 30}),
        (503, "7", {"hold_seconds": 7}),
        (503, "nan", {}),
        (503, "Sun, 06 Nov 1994 08:49:37 GMT", {}),
        (503, "9" * 400, {"hold_seconds": 24 * 3600}),
        (502, None, {"hold_seconds": 5}),
        (403, "60", {"hold_seconds": 60}),
        (404, None, {"most_tries": 4}),
        (410, None, {"is_gone": True}),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_receivers_answer_decides_the_next_try(sender, web, status, retry_after, follows):
    web.answers["in"], web.retry_after = status, retry_after
    failure = sender(HOOK, f"http://{web.host}/in").send(NOTICE)
    assert failure == Failure(f"The receiver answered {status}.", **follows)


def test_retry_after_may_be_a_date(sender, web):
    web.answers["in"] = 503
    web.retry_after = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert 3000 < sender(HOOK, f"http://{web.host}/in").send(NOTICE).hold_seconds <= 3600


@pytest.mark.parametrize(
    ("status", "retry_after", "follows"),
    [
        (429, "90", {"hold_seconds": 90}),
        (500, None, {}),
        (404, None, {"most_tries": 1}),
        (410, None, {"is_gone": True}),
    ],
)
@pytest.mark.parametrize(("url", "attribute", "gap"), [(*SLACK, 1.2), (*DISCORD, 1)])
def test_a_chats_answer_decides_the_next_try(
    sender, web, monkeypatch, url, attribute, gap, status, retry_after, follows
):
    monkeypatch.setattr(type(Apprise.instantiate(url)), attribute, f"http://{web.host}/chat")
    web.answers["chat"], web.retry_after = status, retry_after
    chat = sender(CHAT, url)
    assert chat.send(NOTICE) == Failure(f"The service answered {status}.", **follows)
    assert (len(web.posts), chat.target.gap_seconds) == (1, gap)


def test_apprises_own_retries_do_not_follow_a_429(sender, web):
    web.answers["chat"] = 429
    assert sender(CHAT, f"json://{web.host}/chat?retry=2&wait=0").send(NOTICE).hold_seconds == 30
    assert len(web.posts) == 1


@pytest.mark.parametrize(
    ("error", "failure"),
    [
        ("not_in_channel", Failure("The service answered not_in_channel.", most_tries=1)),
        ("hunter2", Failure("The service answered 200.")),
    ],
)
def test_slack_refuses_a_bot_with_a_200(sender, web, monkeypatch, error, failure):
    url = "slack://xoxb-1234-abc/#finance"
    monkeypatch.setattr(type(Apprise.instantiate(url)), "api_url", f"http://{web.host}/api/{{}}")
    web.answers["api"] = {"ok": False, "error": error}
    assert sender(CHAT, url).send(NOTICE) == failure


def test_a_mail_servers_code_decides_the_next_try(sender):
    with receivers.mail_server() as box:
        mail = sender(MAIL, **box.variables)
        for code, follows in (450, {}), (421, {"hold_seconds": 60}), (550, {"most_tries": 1}):
            failure = mail.send(dataclasses.replace(NOTICE, address=f"{code}@example.com"))
            reason = f"The mail server refused the recipient with {code}."
            assert failure == Failure(reason, **follows)


def test_tries_that_hang_are_given_up_on_and_do_not_pile_up(sender, web):
    web.answers["slow"] = "hang"
    hook = sender(HOOK, f"http://{web.host}/slow", seconds=0.05)
    *errors, last = [hook.send(NOTICE).reason for _ in range(5)]
    assert errors == ["It did not answer in time."] * 4
    assert "still waiting" in last


@pytest.mark.parametrize(
    ("entry", "variables", "words"),
    [
        (CHAT, {}, "Set INTERLOCK_NOTIFY_URL"),
        (CHAT, {"url": "slak://hunter2"}, "not a URL that Apprise can use"),
        (CHAT, {"url": "discord://hunter2"}, "not a URL that Apprise can use"),
        (HOOK, {"url": "ftp://hunter2"}, "not an http"),
        (HOOK, {"url": "http://127.0.0.1", "INTERLOCK_NOTIFY_SECRET": "hunter2é"}, "whsec_"),
        (MAIL, {}, "INTERLOCK_EMAIL_HOST"),
        (MAIL, {"INTERLOCK_EMAIL_HOST": "smtp://me:hunter2@host"}, "INTERLOCK_EMAIL_HOST"),
        (MAIL, {"INTERLOCK_EMAIL_HOST": "127.0.0.1"}, "INTERLOCK_EMAIL_FROM"),
    ],
)
def test_a_bad_variable_is_named_and_not_quoted(sender, log, entry, variables, words):
    with pytest.raises(SetupError, match=f'Cannot notify "team".*{words}') as raised:
        sender(entry, **variables)
    assert "hunter2" not in str(raised.value) + log.getvalue()


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("", "exactly one of"),
        (f"{MAIL}\n{CHAT}", "exactly one of"),
        ('apprise = "slack://hunter2"', "must start with INTERLOCK_NOTIFY_"),
        ('webhook = "https://example.com"', "needs a 'secret'"),
        ('webhook = "https://me:hunter2@example.com"', "This is a secret"),
        ('webhook = "https://example.com"\nsecret = "whsec_hunter2"', "This is a secret"),
        ('email = "a@example.com, b@example.com"', "addresses such as"),
        (f'{MAIL}\nevent = "run.fail"', "Did you mean 'run.failed'"),
        (f'{MAIL}\nevent = "run.failed"\ngroup = "finance"', "have no group"),
        (f'{MAIL}\nevent = "audit"', "Only a webhook"),
        (f'{HOOK}\nevent = "audit"\nagent = "support"', "is sent whole"),
    ],
)
def test_a_mistake_in_an_entry_is_named_and_not_quoted(entry, words):
    with pytest.raises(SetupError, match=rf'notify\["team"\].*{words}') as raised:
        destination(entry)
    assert "hunter2" not in str(raised.value)
