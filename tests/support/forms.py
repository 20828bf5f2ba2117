"""Reads the forms of a page, and sends them as a browser would."""

from dataclasses import dataclass, field
from html.parser import HTMLParser


@dataclass
class Form:
    action: str
    fields: dict[str, list[str]] = field(default_factory=dict)
    text: str = ""

    def send(self, client, headers=None, **typed):
        return client.post(self.action, self.fields | typed, headers=headers)


class _Reader(HTMLParser):
    def __init__(self, address):
        super().__init__()
        self.address, self.forms, self.open = address, [], None

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        if tag == "form" and given.get("method") == "post":
            self.open = Form(given.get("action") or self.address)
            self.forms.append(self.open)
        is_unticked = given.get("type") in ("checkbox", "radio") and "checked" not in given
        if self.open and tag == "input" and "name" in given and not is_unticked:
            self.open.fields.setdefault(given["name"], []).append(given.get("value") or "")

    def handle_data(self, data):
        if self.open:
            self.open.text += data

    def handle_endtag(self, tag):
        if tag == "form":
            self.open = None


def forms_of(response):
    reader = _Reader(response.wsgi_request.get_full_path())
    if response["Content-Type"].startswith("text/html"):
        reader.feed(response.text)
    return reader.forms


def form_with(words, response):
    """The one form of the page that has these words in it."""
    [form] = [form for form in forms_of(response) if words in form.text]
    return form
