import csv
import io
import json
import zoneinfo
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.utils import timezone

from interlock.audit import exporting, signing, verifying
from interlock.audit.search import Filters
from interlock.governance.reviews import deciding
from interlock.models import AuditEntry
from interlock.protocol import exports
from interlock.protocol.chain import Broken
from tests.support import rows


def decided(people, type, **more):
    [review] = rows.waiting(people.otto, rows.call(args={"amount": 900, "memo": "Émile\0 1.0"}))
    deciding.decide(person=people.rosa, review_id=review.pk, body={"type": type, **more})
    return review


def export(people, format="jsonl", **filters):
    return list(exporting.export(person=people.aldo, filters=Filters(**filters), format=format))


def check(lines, key=None):
    return exports.check([line.encode() for line in lines], key)


def test_an_export_verifies_and_is_itself_on_record(people):
    decided(people, "approve")
    verifying.seal()
    lines = export(people)
    found = check(lines, signing.key().public_key())
    assert (found.entries, found.partial) == (AuditEntry.objects.count(), False)
    assert [json.loads(lines[-2])[key] for key in ("action", "actor")] == ["audit.exported", "aldo"]
    as_windows_saves_it = [
        "\ufeff" + lines[0],
        *(line.replace("\n", "\r\n") for line in lines[1:]),
        "\r\n",
    ]
    assert check(as_windows_saves_it) == found


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: [], "cut short"),
        (lambda lines: [*lines[:-1], lines[-1][:20]], "not a record"),
        (lambda lines: [x.replace('"actor"', '"actor": "x", "actor"') for x in lines], "Line 2"),
        (lambda lines: lines[1:], "no opening record"),
        (lambda lines: lines[:-2] + lines[-1:], "signature"),
        (lambda lines: lines[:3] + lines[4:], "Entry 3 is missing"),
        (lambda lines: lines[:4] + lines[3:], "Entry 3 was inserted"),
        (lambda lines: lines + lines[1:2], "after the closing record"),
        (lambda lines: [line.replace('"rosa"', '"remy"') for line in lines], "detail of entry 3"),
    ],
)
def test_a_spoilt_export_fails(people, spoil, problem):
    decided(people, "approve")
    with pytest.raises(Broken, match=problem):
        check(spoil(export(people)))


def test_an_export_made_under_a_damaged_seal_fails(people):
    (signing.folder() / "seal.json").write_text("{")
    with pytest.raises(Broken, match="seal"):
        check(export(people))


def test_an_export_fails_against_another_public_key(people):
    with pytest.raises(Broken, match="another key"):
        check(export(people), Ed25519PrivateKey.generate().public_key())


def test_a_filtered_export_says_so_and_cannot_pass_for_a_whole_one(people):
    for type in ("approve", "reject"):
        decided(people, type)
    lines = export(people, decision="reject")
    assert (check(lines).entries, check(lines).partial, check(lines).filters) == (
        1,
        True,
        {"decision": "reject"},
    )
    with pytest.raises(Broken):
        check([lines[0].replace('"partial": true', '"partial": false'), *lines[1:]])
    with pytest.raises(Broken, match="signature"):
        check([lines[0], lines[2]])


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " \n=1", "\uff1d1", '=A1","=B1']
)
def test_no_csv_cell_is_a_formula(people, text):
    decided(people, "reject", message=text)
    content = "".join(export(people, "csv", decision="reject"))
    assert content.startswith('\ufeff"seq"')
    assert content.endswith("\r\n")
    [row] = csv.DictReader(io.StringIO(content[1:], newline=""))
    assert (row["message"], row["actor"]) == (f"'{text}", "rosa")
    assert "Émile" in row["proposed_args"]


def test_no_csv_cell_is_longer_than_excel_holds(people):
    decided(people, "reject", message="\U0001f600" * 20_000)
    [_, row] = csv.reader(export(people, "csv", decision="reject"))
    assert max(len(cell.encode("utf-16-le")) // 2 for cell in row) <= 32_767
    assert "cut here" in row[-1]


def test_filters_and_search_find_an_entry(people):
    review = decided(people, "reject", message='Said "no" to it')
    decided(people, "approve")
    wanted = [AuditEntry.objects.get(decision="reject")]
    today = str(timezone.localdate(wanted[0].at))
    for filters in (
        {"q": 'said "NO"'},
        {"q": "émile", "decision": "reject"},
        {"actor": " ROSA ", "run": review.run_id.hex[:6], "tool": "transfer", "agent": "billing"},
        {"decision": "reject", "owner": "human", "since": today, "until": today.replace("-", "/")},
    ):
        assert list(Filters(**filters).apply()) == wanted


def test_a_day_is_a_day_in_the_readers_time_zone(people):
    moment = AuditEntry.objects.get(seq=1).at
    for zone in ("Pacific/Kiritimati", "Pacific/Pago_Pago"):
        with timezone.override(zoneinfo.ZoneInfo(zone)):
            day = timezone.localdate(moment)
            found = [
                Filters(since=str(d), until=str(d)).apply().filter(seq=1).exists()
                for d in (day - timedelta(1), day, day + timedelta(1))
            ]
            assert found == [False, True, False]
