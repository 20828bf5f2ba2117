"""A right-to-left letter changes the order of prose, and of nothing else."""

from pathlib import Path

import pytest
from django.template.loader import render_to_string

from interlock.web.presenters import argument_fields, summaries, tags

STYLES = Path(__file__).parents[2] / "static" / "css"
TEXT = "cp \u05d0\u05d1 1 2 \u05d2\u05d3"
# For each line with a Hebrew letter, whether each character is to the right of the one before.
IN_ORDER = """() => {
  const found = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, range = new Range();
    if (!node.data.includes("\u05d0") || node.parentElement.closest(".raw")) continue;
    const line = node.data.match(/.*\u05d0.*/);
    const places = [...line[0]].map((_, i) => {
      range.setStart(node, line.index + i);
      range.setEnd(node, line.index + i + 1);
      return range.getBoundingClientRect().left;
    });
    found.push(places.every((place, i) => !i || place > places[i - 1]));
  }
  return found;
}"""


def show(page, markup):
    styles = "".join(sheet.read_text() for sheet in sorted(STYLES.glob("*.css")))
    page.set_content(f"<style>{styles}</style>{markup}")


def test_only_prose_is_reordered(browser):
    page = browser.new_page()

    def in_order(markup):
        show(page, markup)
        return page.evaluate(IN_ORDER)

    def call(tool, **args):
        return in_order(render_to_string("parts/call.html", {"data": args, "tool": tool}))

    assert call("execute", command=TEXT) == call("sql", query=TEXT) == [True]
    assert call("edit_file", old_string=TEXT, new_string="x") == [True]
    assert call("write_file", path="\u05d0 \u05d1", content=TEXT) == [True, True]
    assert call("move", source=TEXT, targets=[TEXT]) == [True, True]
    assert in_order(tags.description(f"```\n{TEXT}\n```\n`{TEXT}`\n\n{TEXT}")) == [
        True,
        True,
        False,
    ]
    assert call("send", to="a@x", subject=TEXT, body=TEXT) == [False, False]
    assert call("post", message=TEXT, city="\u05d0\u05d1") == [False, False]
    assert in_order(summaries.in_brief({"command": TEXT, "reason": TEXT})) == [True, False]


def test_a_summary_keeps_its_values_in_their_places(browser):
    page = browser.new_page()
    show(page, summaries.in_brief({"payer": "\u05d0\u05d1", "amount": 5, "payee": "\u05d2\u05d3"}))
    payer, payee = (each.bounding_box()["x"] for each in page.locator("bdi").all())
    assert payer < payee


@pytest.mark.parametrize("text", [TEXT, f"ls\n{TEXT}"], ids=["a line", "lines"])
def test_only_a_field_of_prose_is_reordered(browser, text):
    page = browser.new_page()

    def is_in_order(name):
        """A field's letters cannot be measured, so it is compared with a forced order."""
        [field] = argument_fields.fields({}, {name: text})
        context = {"field": field, "text": text, "argument": field.key, "scope": "card"}
        show(page, render_to_string("cards/field.html", context))
        control = page.locator("[data-argument]")
        as_drawn = control.screenshot()
        control.evaluate("field => field.style.unicodeBidi = 'isolate-override'")
        return control.screenshot() == as_drawn

    assert (is_in_order("command"), is_in_order("message")) == (True, False)
