from interlock.protocol.wire import Note, Said
from interlock.runs import transcript
from tests.support import rows

IMAGE = "![chart](http://leak.invalid/secret.png)"


def test_a_models_markdown_image_is_shown_as_text_and_never_loaded(client, people):
    attempt = rows.running(people.otto)
    fields = {"key": "1", "namespace": "", "role": "ai", "name": "", "model": ""}
    transcript.note(attempt, Note([[Said(**fields, text=IMAGE, is_error=False, tool_calls=[])]]))
    client.force_login(people.otto)
    page = client.get(f"/runs/{attempt.run_id}").text
    assert IMAGE in page
    assert 'src="http://leak.invalid' not in page
