import re

import pytest
from django.utils.html import escape

from interlock.protocol.wire import Note, Said
from interlock.runs import transcript
from interlock.web.presenters import tags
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


def card_with(client, people, description):
    [review] = rows.waiting(people.otto, rows.call(description=description))
    client.force_login(people.rosa)
    return client.get(f"/?review={review.pk}").text


def test_a_cards_markdown_is_rendered_and_its_email_is_not_folded(client, people):
    email = "\n\n**Subject**: Docs\n**From**: Al <al@example.com>\n\n" + "A line.\n" * 40
    page = card_with(client, people, f"{email}\n---\n# Email Draft\n\n3. one\n7. two")
    assert "<b>Subject</b>: Docs<br><b>From</b>: Al &lt;al@example.com&gt;" in page
    assert "<h4>Email Draft</h4>" in page
    assert '<li><span class="marker">7.</span><p>two</p></li>' in page
    assert 'class="fold"' not in page


@pytest.mark.parametrize(
    "text",
    [
        IMAGE,
        "[your bank](http://evil.invalid)",
        "[unseen]: http://evil.invalid",
        "<!-- unseen --><img src=x>",
        "2*3*4 in __init__ and \\_ &amp;",
        "2**10 + 3**4",
        "/data/**a/b**",
        "rm **/logs/** and **a**.py",
        "**kwargs in src/**",
        "| a |\n| - |\n| b | unseen |",
    ],
)
def test_markdown_hides_and_loads_nothing(text):
    shown = tags.description(f"# Title\n\n{text}").partition("<details")[0]
    assert shown == f'<div class="markdown"><h4>Title</h4><p>{escape(text)}</p></div>'.replace(
        "\n", "<br>"
    )


def test_what_is_not_markdown_or_is_nested_too_deeply_stays_as_it_is():
    for text in ("rm -rf *a* b\n- 5", "2**10 + 3**4", "# Title\n" + "- " * 200 + "unseen"):
        assert tags.description(text) == f'<div class="text">{text}</div>'


def test_an_item_keeps_its_own_marker():
    shown = tags.description("# Sums\n- 500\n+ 500\n* 500\n\n007) 500")
    assert re.findall('"marker">(.*?)</span><p>500', shown) == ["-", "+", "*", "007)"]


def test_whole_words_are_bold():
    shown = tags.description("**Note:** pay (**$5**), not 2**3**4,\n**to `al`**.")
    assert "<b>Note:</b> pay (<b>$5</b>), not 2**3**4,<br><b>to <code>al</code></b>." in shown
