import re
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.console import PASSWORD, clean_environment
from tests.support.sign_on import CLIENT_SECRET, code_of, identity_provider, variables

WCAG = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]}


@pytest.fixture(scope="module")
def provider():
    with identity_provider() as http:
        yield http


@pytest.fixture(scope="module")
def console(consoles, provider):
    # By another name than the console's, so that the way back is a visit from another site.
    issuer = f"http://localhost:{provider.base_url.port}"
    with consoles.own("sign-on", **variables(issuer)) as up:
        yield up


@pytest.fixture
def page(console, browser):
    def stay_local(route):
        """The provider's page links a stylesheet on a CDN."""
        is_local = urlsplit(route.request.url).hostname in ("127.0.0.1", "localhost")
        route.continue_() if is_local else route.abort()

    complaints = []
    context = browser.new_context(base_url=console.url)
    context.route("**/*", stay_local)
    opened = context.new_page()
    opened.on("console", lambda m: "Content Security" in m.text and complaints.append(m.text))
    yield opened
    assert complaints == []


def shows(page, heading):
    """And is accessible, wide and light as well as narrow and dark."""
    expect(page.get_by_role("heading", name=heading).first).to_be_visible()
    page.wait_for_load_state()
    for scheme, width in (("dark", 375), ("light", 1440)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        assert Axe().run(page, options=WCAG).response["violations"] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def with_password(page, name):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")


def confirm(page, button, password=PASSWORD):
    page.get_by_label("Your password").fill(password)
    # Before the page's scripts have run, the form is sent plainly, and a refusal is a page.
    page.wait_for_load_state()
    press(page, button)


def save_recovery_codes(page):
    shows(page, "Your recovery codes")
    codes = page.get_by_label("Unused codes").input_value().split()
    page.get_by_label("I have saved my recovery codes").check()
    page.get_by_role("link", name="Done").click()
    return codes


def with_provider(page, subject):
    press(page, "Continue with Acme ID")
    page.get_by_placeholder("sub").fill(subject)
    press(page, "Authorize")


def test_single_sign_on_leads_to_the_page_that_was_asked_for(console, provider, page):
    claims = {"email": "ida.lindqvist@example.com", "groups": ["platform", "oslo"]}
    provider.put("/users/ida", json=claims)
    provider.put("/users/guest", json={"groups": ["oslo"]})
    page.goto("/people")
    shows(page, "Sign in")
    press(page, "Continue with Acme ID")
    press(page, "Deny")
    shows(page, "You are not signed in")
    page.get_by_role("link", name="Back to sign-in").click()
    with_provider(page, "guest")
    shows(page, "You cannot sign in")
    page.get_by_role("link", name="Back to sign-in").click()
    with_provider(page, "ida")
    shows(page, "People")
    expect(page.get_by_role("link", name="guest")).to_have_count(0)
    page.get_by_role("table").get_by_role("link", name=claims["email"]).click()
    shows(page, "Single sign-on")
    expect(page.get_by_text("oslo, platform")).to_be_visible()
    expect(page.get_by_role("checkbox")).to_have_count(0)
    page.goto("/account")
    shows(page, "Single sign-on")
    expect(page.get_by_label("Current password")).to_have_count(0)
    page.goto("/audit")
    expect(page.get_by_text(f"Single sign-on added {claims['email']}")).to_be_visible()


def test_two_step_sign_in_is_set_up_asked_for_and_reset(console, page):
    assert console.command("user", "set", "rosa", "--email", "rosa@example.com").returncode == 0
    page.goto("/account")
    with_password(page, "rosa")
    shows(page, "Two-step sign-in")
    page.get_by_role("link", name="Set up").click()
    shows(page, "Set up an authenticator app")
    assert page.get_by_alt_text("QR code").evaluate("picture => picture.naturalWidth") > 0
    key = page.get_by_label("Key").input_value()
    page.get_by_label("Code from the app").fill(code_of(key))
    confirm(page, "Turn on")
    save_recovery_codes(page)
    expect(page.get_by_role("link", name="Turn off")).to_be_visible()
    expect(page.get_by_text("Passkeys do not work at an IP address")).to_be_visible()
    shows(page, "Your account")
    page.get_by_role("link", name="Turn off").click()
    shows(page, "Turn off the authenticator app")
    page.get_by_role("link", name="Cancel").click()
    page.get_by_role("link", name="Get new codes").click()
    shows(page, "Get new recovery codes")

    press(page, "Sign out")
    with_password(page, "rosa")
    page.get_by_label("Code").fill(code_of(key, 9))
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("wrong or already used")
    shows(page, "Confirm that it is you")
    page.get_by_label("Code").fill(code_of(key, 1))
    press(page, "Sign in")
    press(page, "Sign out")

    with_password(page, "ana")
    page.get_by_role("link", name="People").click()
    page.get_by_role("link", name="rosa").click()
    shows(page, "Access")
    expect(page.get_by_label("Email")).to_have_value("rosa@example.com")
    expect(page.get_by_role("button", name="Reset two-step sign-in")).to_be_visible()
    press(page, "Sign out")
    assert "is off" in console.command("user", "set", "rosa", "--reset-totp").stdout
    with_password(page, "rosa")
    expect(page.get_by_role("heading", name="Inbox")).to_be_visible()


def test_a_passkey_is_added_used_and_removed_and_a_recovery_code_stands_in(console, page):
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    options = {"protocol": "ctap2", "transport": "internal"}
    options |= {"hasUserVerification": True, "isUserVerified": True}
    device = devtools.send("WebAuthn.addVirtualAuthenticator", {"options": options})
    by_name = f"http://localhost:{urlsplit(console.url).port}"
    page.goto(f"{by_name}/account")
    with_password(page, "remy")
    page.get_by_role("link", name="Add a passkey").click()
    page.get_by_label("Name").fill("Laptop")
    confirm(page, "Add passkey", "guess")
    expect(page.get_by_role("alert")).to_contain_text("password is not correct")
    shows(page, "Add a passkey")
    confirm(page, "Add passkey")
    codes = save_recovery_codes(page)
    page.get_by_role("link", name="Add a passkey").click()
    shows(page, "Add a passkey")
    confirm(page, "Add passkey")
    expect(page.get_by_role("alert")).to_contain_text("already has a passkey")

    press(page, "Sign out")
    with_password(page, "remy")
    shows(page, "Confirm that it is you")
    devtools.send("WebAuthn.setResponseOverrideBits", device | {"isBogusSignature": True})
    press(page, "Use a passkey")
    expect(page.get_by_text("This passkey was not accepted")).to_be_visible()
    page.wait_for_load_state()
    devtools.send("WebAuthn.setResponseOverrideBits", device)
    press(page, "Use a passkey")
    expect(page.get_by_role("heading", name="Inbox")).to_be_visible()

    page.goto("/account")
    with_password(page, "remy")
    shows(page, "Confirm that it is you")
    expect(page.get_by_text(f"open the console at {by_name}")).to_be_visible()
    expect(page.get_by_role("button", name="Use a passkey")).to_have_count(0)
    page.get_by_label("Recovery code").fill(codes[0])
    press(page, "Sign in")
    shows(page, "Your account")
    page.get_by_role("link", name="Remove").click()
    shows(page, "Remove a passkey")
    confirm(page, "Remove")
    expect(page.get_by_text("The passkey is removed.")).to_be_visible()
    entries = console.sql(
        "SELECT action, coalesce(said->>'method', said->>'label') "
        "FROM interlock_auditentry, CAST(detail AS json) AS said "
        "WHERE said->>'person' = 'remy' AND action LIKE 'person.%' ORDER BY seq"
    )
    assert entries[1:] == [
        ("person.signed_in", "password"),
        ("person.passkey_added", "Laptop"),
        ("person.recovery_codes_created", None),
        ("person.signed_out", None),
        ("person.totp_failed", None),
        ("person.signed_in", "passkey"),
        ("person.recovery_code_used", None),
        ("person.signed_in", "recovery_code"),
        ("person.passkey_removed", "Laptop"),
        ("person.recovery_codes_removed", None),
    ]


def test_enter_pressed_again_and_again_still_shows_the_recovery_codes(console, page):
    page.goto("/account/totp")
    with_password(page, "otto")
    page.get_by_label("Code from the app").fill(code_of(page.get_by_label("Key").input_value()))
    page.get_by_label("Your password").fill(PASSWORD)
    sent = []
    page.on("request", lambda request: sent.append((request.method, urlsplit(request.url).path)))
    # A slow network, so that presses come before the answer, and also while the next page loads.
    slow = {"offline": False, "latency": 400, "downloadThroughput": -1, "uploadThroughput": -1}
    page.context.new_cdp_session(page).send("Network.emulateNetworkConditions", slow)
    deadline = time.monotonic() + 20
    while "recovery-codes" not in page.url and time.monotonic() < deadline:
        page.keyboard.press("Enter", delay=50)
    expect(page.get_by_label("Unused codes")).to_have_value(re.compile(r"^(\d{8}\n){9}\d{8}$"))
    assert sent.count(("POST", "/account/totp")) == 1
    assert sent.count(("GET", "/account/recovery-codes")) == 1


def test_a_new_token_is_listed_at_once_and_can_be_revoked(page):
    page.goto("/account")
    with_password(page, "ana")
    page.get_by_label("What the new token is for").fill("nightly job")
    press(page, "Create token")
    expect(page.get_by_text("Your new token")).to_be_visible()
    listed = page.get_by_role("listitem").filter(has_text="nightly job")
    listed.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("The token is revoked.")).to_be_visible()
    expect(listed).to_have_count(0)


def test_half_a_configuration_stops_the_start(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-Pm", "interlock", "up"],
        cwd=tmp_path,
        env=clean_environment(**variables(CLIENT_ID="")),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert ended.returncode == 1
    assert "Set INTERLOCK_OIDC_CLIENT_ID" in ended.stderr
    assert CLIENT_SECRET not in ended.stderr
