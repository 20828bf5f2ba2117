"""A long trail is verified in the background. A lock holds each check just before its result."""

import subprocess
import sys
from contextlib import contextmanager

import psycopg
import pytest
from playwright.sync_api import expect

from interlock.audit.background_checks import AT_ONCE
from tests.support.console import eventually

_ADD_ENTRIES = f"""
import django
django.setup()
from django.db import transaction
from interlock.audit import trail
from interlock.protocol.states import Owner
for _ in range({AT_ONCE} // 100):
    with transaction.atomic():
        for _ in range(100):
            trail.record("stop.released", owner=Owner.HUMAN, actor="otto")
"""
# A check's process starts slowly on a busy machine, since its priority is low.
PATIENCE = {"timeout": 90_000}


@pytest.fixture
def own(consoles):
    with consoles.own("verifying") as console:
        environment = {**console.env, "DJANGO_SETTINGS_MODULE": "interlock.settings"}
        subprocess.run([sys.executable, "-c", _ADD_ENTRIES], env=environment, check=True)
        yield console


@contextmanager
def held_check(console, page):
    with psycopg.connect(console.database_url) as holder:
        holder.execute("LOCK TABLE interlock_verification IN EXCLUSIVE MODE")
        page.get_by_role("button", name="Verify now").click()
        expect(page.locator("#check")).to_contain_text("Verifying: 5,000 of", **PATIENCE)
        expect(page.get_by_role("button", name="Verify now")).to_be_disabled()
        yield


def test_a_check_shows_its_progress_its_breaking_off_and_its_result(console, visit):
    page = visit("ana", "/audit?actor=otto")
    with held_check(console, page):
        [check] = console.part("web").children()
        check.kill()
        expect(page.get_by_role("alert")).to_contain_text("broke off after 5,000", **PATIENCE)
    expect(page.get_by_text("Not yet verified in full")).to_be_visible()

    with held_check(console, page):
        expect(page.get_by_text("broke off")).to_have_count(0)
    expect(page.get_by_text("Chain verified")).to_be_visible(**PATIENCE)
    expect(page.get_by_label("Person")).to_have_value("otto")

    with psycopg.connect(console.database_url) as owner:
        owner.execute("ALTER TABLE interlock_auditentry DISABLE TRIGGER append_only")
        owner.execute("UPDATE interlock_auditentry SET actor = 'rosa' WHERE seq = 4000")
    assert "4000" in console.api("POST", "audit/verify", timeout=90)["problem"]
    eventually(lambda: not console.sql("SELECT FROM interlock_verificationprogress"))
