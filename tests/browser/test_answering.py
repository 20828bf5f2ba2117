from playwright.sync_api import expect

from tests.support.shapes import ASK_USER, ELICITATION


def respond(page):
    page.get_by_role("button", name="Respond").click()


def test_a_response_schema_is_a_typed_form_that_keeps_its_draft(console, visit, bench):
    run = console.start("trip", {"bench": str(bench.folder)})
    page = visit("rosa", f"/?review={run.card()['id']}")
    page.get_by_label("Traveller / Name").fill("Ada")
    page.get_by_label("Nights").fill("0")
    page.get_by_label("Seat").select_option("window")
    respond(page)
    expect(page.locator(".field .problem")).to_have_text(
        ["This must be more than 0.", "This is required."]
    )
    page.get_by_label("Nights").fill("3")
    page.get_by_label("First day").fill("2030-01-02")
    respond(page)
    assert run.ending() == "succeeded"
    assert bench.read() == [
        "Trip(traveller=Traveller(name='Ada', vegetarian=False), nights=3, "
        "first_day=datetime.date(2030, 1, 2), seat='window', remark=None)"
    ]


def test_ask_user_has_a_control_for_each_question(console, visit):
    run = console.start("asking", {"result": ASK_USER})
    page = visit("rosa", f"/?review={run.card()['id']}")
    for choice in ("blue", "olives", 'ham, "cured"'):
        page.get_by_label(choice).check()
    page.get_by_label("Another answer to: Which toppings?").fill("basil")
    respond(page)
    expect(page.locator(".part .problem")).to_have_text("This needs an answer.")
    page.get_by_role("textbox", name="What is your <b>name</b>?").fill("Ada")
    respond(page)
    assert run.ending() == "succeeded"
    toppings = '["olives", "ham, \\"cured\\"", "basil"]'
    assert run["output"]["result"] == {"answers": ["Ada", "blue", toppings, ""]}


def test_an_elicitation_is_accepted_or_declined_request_by_request(console, visit):
    run = console.start("asking", {"result": ELICITATION})
    page = visit("rosa", f"/?review={run.card()['id']}")
    page.get_by_label("Guests").fill("4")
    page.get_by_label("Area").select_option("Terrace")
    page.get_by_label("Accept").first.check()
    respond(page)
    expect(page.locator(".part .problem")).to_have_text("Choose one.")
    page.get_by_label("Decline").last.check()
    respond(page)
    assert run.ending() == "succeeded"
    assert run["output"]["result"]["responses"] == {
        "table": {"action": "accept", "content": {"guests": 4, "area": "out"}},
        "pay": {"action": "decline"},
    }
