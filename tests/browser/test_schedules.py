import json

from playwright.sync_api import expect


def test_a_schedule_is_created_fires_is_paused_edited_and_deleted(console, visit):
    page = visit("quinn", "/schedules")
    page.get_by_role("link", name="New schedule").click()
    page.get_by_label("Agent").select_option("open")
    page.get_by_label("Name").fill("<b>Leap day</b>")
    page.get_by_label("Cron expression").fill("0 25 * * *")
    page.get_by_label("Time zone").fill("Asia/Tokyo")
    page.get_by_label("Input for each run").fill(json.dumps([]))
    page.wait_for_load_state()
    page.get_by_role("button", name="Create schedule").click()
    expect(page.get_by_role("alert")).to_contain_text("Bad hour")
    page.get_by_label("Cron expression").fill("0 0 * 2 MON#5")
    page.get_by_role("button", name="Create schedule").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("<b>Leap day</b>")

    schedule_id = page.url.rpartition("/")[2]
    console.sql("UPDATE interlock_schedule SET due_at = now() WHERE id = %s", schedule_id)
    expect(page.locator("#firings")).to_contain_text("Succeeded")
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_text("Paused the schedule")).to_be_visible()
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_text("Resumed the schedule")).to_be_visible()
    page.get_by_role("link", name="Edit").click()
    expect(page.get_by_label("Input for each run")).to_have_value("[]")
    page.get_by_label("Name").fill("Rare Monday")
    page.get_by_role("button", name="Save schedule").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Rare Monday")
    page.goto("/schedules")
    row = page.locator(f"#schedule-{schedule_id}")
    expect(row).to_contain_text("Active")
    expect(row).to_contain_text("Succeeded")

    row.get_by_role("link").click()
    page.get_by_role("link", name="Delete").click()
    page.get_by_role("button", name="Delete schedule").click()
    expect(page.get_by_text("Deleted the schedule")).to_be_visible()
    expect(row).to_have_count(0)
