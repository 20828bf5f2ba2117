import re

from playwright.sync_api import expect

from tests.support.inbox import wait_in


def test_an_auditor_finds_a_call_reads_its_evidence_and_verifies_an_export(
    console, bench, visit, tmp_path
):
    run = console.start(
        "batched", bench.plan(bench.call("transfer", amount=4711, memo="<i>Zoë</i>"))
    )
    run.decide("edit", args=run.card()["args"] | {"amount": 47}, message="typo")
    run.ending()
    page = visit("aldo")
    page.get_by_role("button", name="Verify now").click()
    expect(page.get_by_text("Chain verified")).to_be_visible()
    page.goto("/decisions?since=01/02/2020")
    expect(page.get_by_label("From")).to_have_accessible_description(
        re.compile("could be the month")
    )
    page.get_by_label("Search").fill("zoë")
    page.get_by_label("Decision", exact=True).select_option("edit")
    page.get_by_label("From").fill("2020-02-01")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_text("0 rejected, 1 edited")).to_be_visible()

    with page.expect_download() as download:
        page.get_by_role("button", name="JSON Lines").click()
    download.value.save_as(tmp_path / "export.jsonl")
    (tmp_path / "key.pem").write_text(console.command("audit", "key").stdout)
    files = [str(tmp_path / "export.jsonl"), "--public-key", str(tmp_path / "key.pem")]
    offline = console.command("audit", "verify", *files, "--data-dir", str(tmp_path / "nowhere"))
    assert (offline.returncode, "1 entries" in offline.stdout, "partial" in offline.stdout) == (
        0,
        True,
        True,
    )
    whole = console.command("audit", "export").stdout
    assert [
        console.command("audit", "verify", "-", stdin=text).returncode
        for text in (whole, whole[:-300])
    ] == [0, 1]

    page.get_by_role("link", name="transfer").click()
    expect(page.locator(".diff del")).to_have_text("4711")
    for words in ("Executed arguments", "transfer succeeded", "<i>Zoë</i>", "typo"):
        expect(page.get_by_role("main")).to_contain_text(words)


def test_one_search_and_one_click_say_who_let_a_call_happen_and_what_they_saw(
    console, bench, visit
):
    run = console.start("batched", bench.plan(bench.call("transfer", amount=8150, memo="B-2291")))
    reviewer = visit("rosa", f"/?review={run.card()['id']}")
    wait_in(reviewer, lambda: "review.shown" in run.actions())
    reviewer.keyboard.press("a")
    assert run.ending() == "succeeded"

    page = visit("aldo")
    page.get_by_label("Search").fill("b-2291")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("q=b-2291"))
    row = page.locator("tbody tr")
    expect(row).to_have_text(re.compile(r"8150.*Approved by rosa.*Succeeded", re.DOTALL))
    row.get_by_role("link", name="transfer").click()
    saw = page.locator(".saw", has=page.get_by_role("heading", name="What rosa saw"))
    for words in "the card was first on their screen", "8150", "B-2291":
        expect(saw).to_contain_text(words)


def test_an_admin_adds_a_person_and_takes_their_access_away(console, visit):
    admin = visit("ana", "/people")
    admin.get_by_label("Username").fill("newcomer")
    admin.get_by_label("Reviewer").check()
    admin.get_by_role("button", name="Add").click()
    password = admin.locator(".once code").inner_text()

    page = visit("newcomer", "/account", password=password)
    page.get_by_role("button", name="Create token").click()
    console.tokens["newcomer"] = page.locator(".once code").inner_text()
    console.api("GET", "runs", "newcomer")

    admin.get_by_role("link", name="Done").click()
    admin.get_by_role("link", name="newcomer").click()
    admin.get_by_role("button", name="Revoke").click()
    expect(admin.get_by_text("There are no tokens")).to_be_visible()
    console.api("GET", "runs", "newcomer", status=401)
    admin.get_by_role("button", name="Deactivate").click()
    expect(page.get_by_text("You are signed out")).to_be_visible()
