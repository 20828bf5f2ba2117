import json

from playwright.sync_api import expect

from tests.support import files

MAIL = {"author": "Alice <alice@example.com>", "subject": "API docs", "body": "Hi,\n" * 20 + "Bye"}


def test_an_agent_without_messages_is_started_from_its_fields(console, visit):
    page = visit("ana", "/agents")
    agent = page.get_by_role("region", name="mail_triage")
    box = agent.get_by_label("Email input")
    box.fill('{"subject": ')
    agent.get_by_role("button", name="Start run").click()
    expect(agent.get_by_role("alert")).to_contain_text("Email input: This is not valid JSON")
    expect(box).to_have_attribute("aria-invalid", "true")
    expect(box).to_have_value('{"subject": ')

    box.fill(json.dumps(MAIL))
    agent.get_by_role("button", name="Start run").click()
    email = page.get_by_role("article").locator(".markdown")
    expect(email).to_contain_text("Subject: API docs")
    expect(email.get_by_text("Bye")).to_be_visible()


def test_a_message_takes_files_and_a_context_which_the_thread_keeps(console, visit):
    page = visit("ana", "/agents")
    agent = page.get_by_role("region", name="looking")
    agent.get_by_label("Message").fill("What is this?")
    agent.get_by_label("Attach files").set_input_files(
        [
            {"name": "chart.png", "mimeType": "image/png", "buffer": files.png()},
            {"name": "logo.svg", "mimeType": "image/svg+xml", "buffer": files.SVG},
        ]
    )
    agent.locator("summary", has_text="Context").click()
    agent.get_by_label("User id").fill("lance")
    agent.get_by_label("Memories").fill("many")
    agent.get_by_role("button", name="Start run").click()
    expect(agent.get_by_role("alert")).to_contain_text("Memories: This must be a number")
    agent.get_by_label("Memories").fill("3")
    agent.get_by_role("button", name="Start run").click()

    turns = page.get_by_role("list", name="Conversation")
    expect(page.locator("#run-status")).to_have_text("Succeeded")
    expect(turns).to_contain_text("lance with 3")
    expect(turns.get_by_role("img")).to_have_js_property("naturalWidth", 64)
    with page.expect_download() as saved:
        turns.get_by_role("link", name="logo.svg").click()
    assert saved.value.suggested_filename == "logo.svg"
    assert saved.value.path().read_bytes() == files.SVG

    page.get_by_label("Next message").fill("And now?")
    page.get_by_role("button", name="Send").click()
    expect(turns).to_contain_text("And now?")
    expect(turns.get_by_text("lance with 3")).to_have_count(2)


def test_a_file_that_is_too_large_is_refused_in_words(console, visit, tmp_path):
    with (tmp_path / "film.mp4").open("wb") as film:
        film.truncate(200 * 2**20)
    agent = visit("ana", "/agents").get_by_role("region", name="looking")
    agent.get_by_label("Message").fill("What is this?")
    agent.get_by_label("Attach files").set_input_files(tmp_path / "film.mp4")
    agent.get_by_role("button", name="Start run").click()
    expect(agent.get_by_role("alert")).to_contain_text("A run's input may be 25 MB")
    expect(agent.get_by_label("Message")).to_have_value("What is this?")
