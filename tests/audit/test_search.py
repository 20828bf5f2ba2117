"""A search of the event log finds the words that the page shows."""

import zoneinfo

import pytest

from interlock.accounts.people import change_own_time_zone, change_person
from interlock.audit import search, trail
from interlock.models import AuditEntry
from interlock.protocol.endings import Paused
from interlock.protocol.states import EffectStatus, Owner, Role
from interlock.web.presenters import timeline_steps
from tests.audit.test_editors import act
from tests.support import rows
from tests.web.test_list_queries import with_effect


def found(**filters):
    entries = list(search.Filters(**filters).apply().order_by("seq"))
    return [f"{words}. {remark}".strip() for _, words, remark in timeline_steps.worded(entries)]


def note(tool="", **detail):
    return trail.record("call.refused", owner=Owner.POLICY, tool=tool, detail=detail)


def test_each_entry_is_found_by_its_headline(people):
    for what in "reject", "approve", 5:
        act(people, rows.waiting(people.otto)[0], ("rosa", what))
    rows.end(with_effect(people, EffectStatus.UNKNOWN), Paused([]))
    for confirmed in True, False:
        trail.record("run.cancelled", owner=Owner.EXECUTOR, detail={"stop_confirmed": confirmed})
    assert found(q="rejected") == ["rosa rejected transfer."]
    assert found(q='"not confirmed"') == ["Cancelled, stop not confirmed."]
    assert found(q="whether") == ["Asked an operator whether transfer happened."]
    for entry in AuditEntry.objects.all():
        words = timeline_steps.headline(entry).replace(",", "")
        assert entry in search.Filters(q=words).apply(), words


def test_words_are_found_in_any_order_and_a_phrase_only_whole(people):
    note("refund", reason="Order A-1042 came back 100% wet")
    for text in "wet 1042", '"came back"', "efun", "100%", "Order A-1042 came back 100% wet":
        assert len(found(q=text)) == 1, text
    for text in '"back came"', "wet dry", "A_1042", "Order%wet":
        assert found(q=text) == [], text


def test_the_end_of_a_long_detail_is_searched_too(people):
    note("letter", reason="lorem " * 50_000 + "Zoë")
    assert (len(found(q="zoë")), len(found(q="letter")), found(q="absent")) == (1, 1, [])


def test_a_tool_is_found_by_a_part_of_its_name_unless_one_has_just_that_name(people):
    long = "".join(f"{n:x}" for n in range(9000))
    for tool in "issue_refund", "Refund_all", "pay", "payout", long:
        note(tool)
    assert [len(found(tool=name)) for name in ("refund", "pay", long, "none")] == [2, 1, 1, 0]
    assert sorted(search.names_on_record()["tool"]) == [
        "Refund_all",
        "issue_refund",
        "pay",
        "payout",
    ]


@pytest.mark.parametrize("as_released", [False, True])
def test_a_change_to_a_person_says_what_changed(people, monkeypatch, as_released):
    record = trail.record

    def without_before(action, *, detail, **entry):
        return record(action, detail={k: detail[k] for k in detail if k != "before"}, **entry)

    if as_released:
        monkeypatch.setattr(trail, "record", without_before)
    change_person("rosa", roles=[Role.AUDITOR], groups=["finance"], by=people.ana)
    change_person("rosa", active=False, by=people.ana)
    change_person("rosa", email="rosa@example.com", password_hash="!", by=people.ana)
    change_person("rosa", active=True, groups=[], by=people.ana)
    change_own_time_zone(people.remy, "Asia/Tokyo")
    assert found(action="person.changed") == [
        "ana changed the roles and groups of rosa. "
        "Roles: added auditor; removed reviewer. Groups: added finance.",
        "ana deactivated rosa.",
        "ana changed the email address and password of rosa. "
        "Email address: rosa@example.com, was none.",
        "ana activated rosa, and changed their groups. Groups: removed finance.",
        "remy changed the time zone of remy. Time zone: Asia/Tokyo.",
    ]
    assert found(q="deactivated") == ["ana deactivated rosa."]


def test_the_page_has_dates_in_a_named_zone_and_offers_names(client, people):
    entry = note("issue_refund")
    change_own_time_zone(people.aldo, "Asia/Tokyo")
    client.force_login(people.aldo)
    page = client.get("/audit?tool=refund").text
    there = entry.at.astimezone(zoneinfo.ZoneInfo("Asia/Tokyo"))
    assert f"<span>{there:%Y-%m-%d}</span> <span>{there:%H:%M:%S}</span>" in page
    assert "(Asia/Tokyo)" in page
    assert all(f'<option value="{name}">' in page for name in ("issue_refund", "rosa", "billing"))
