"""A reviewer types at random while cards arrive, close and load slowly.

Each act of the reviewer says which decision it means, if any. Exactly those must be made.
"""

import random
from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect

from tests.support.inbox import CARD_LOAD, ask, stay_quiet, type_at_once, wait_in

# Rich in the letters that are shortcuts.
TEXT = "a ask again Ask Really ajar jar jack kayak ka aardvark sara extra area ok? no. 42 a/b"
CARDS = 4


class Desk:
    """One reviewer at the inbox, and a colleague who uses the API."""

    def __init__(self, console, bench, visit, seed):
        self.console, self.bench, self.random = console, bench, random.Random(seed)
        self.cards, self.meant, self.story = [], {}, []
        self.arrive(CARDS)
        self.page = visit("rosa")
        self.keys = self.page.keyboard
        self.delays, self.loads, self.is_stalled = random.Random(seed), 0, False
        self.page.route(CARD_LOAD, self.load_slowly)

    # What happens around the reviewer.

    def arrive(self, count=1):
        # The second agent's cards take no response.
        agent = self.random.choice(["batched", "fickle_batched"])
        amounts = [100 + len(self.cards) + n for n in range(count)]
        self.cards += [card["id"] for card in ask(self.console, self.bench, *amounts, agent=agent)]

    def close(self):
        self.wait_for_loads()
        card = self.on_show()
        if self.review(card)["status"] == "pending":
            self.console.decide({"id": card}, "reject", who="remy")
            expect(self.page.get_by_role("article")).to_contain_text("Rejected by remy")

    def load_slowly(self, route):
        self.loads += 1
        # A later move may have aborted it.
        with suppress(Error):
            self.page.wait_for_timeout(self.delays.choice([0, 50, 300]))
            wait_in(self.page, lambda: not self.is_stalled)
            route.continue_()
        self.loads -= 1

    # What the reviewer does.

    def write(self, first_word=None, meanwhile=None):
        words = self.random.choices(TEXT.split(), k=5)
        text = " ".join([first_word or words[0], *words[1:]]) + self.random.choice(".\n")
        self.story.append(text)
        if text[0] in "aAR":
            type_at_once(self.page, text[:2])
            text = text[2:]
        cut = self.random.randrange(4)
        self.keys.type(text[:cut])
        (meanwhile or self.random.choice([self.arrive, self.close]))()
        for key in text[cut:]:
            self.keys.type(key, delay=self.random.choice([0, 0, 20, 80]))

    def write_with_no_field(self):
        self.write()

    def write_a_sentence_that_begins_with_a(self):
        self.write(self.random.choice(["a", "ask", "again"]))

    def write_into_a_card_that_closes(self):
        self.keys.press("r")
        self.write("no.", self.close)

    def write_a_response(self):
        self.keys.press("s")
        self.write()

    def approve_before_the_next_card_has_loaded(self):
        rows = self.page.locator(".queue li")
        is_last = self.on_show() in rows.last.get_attribute("id")
        self.is_stalled = True
        self.keys.press("k" if is_last else "j")
        self.page.wait_for_timeout(self.random.choice([0, 100, 700]))
        self.keys.press("a")
        self.page.wait_for_timeout(self.random.choice([100, 700]))
        self.is_stalled = False

    def approve(self):
        self.meant[self.on_show()] = "approve"
        # Sometimes doubled, and sometimes held.
        self.keys.down("a")
        for _ in range(self.random.randrange(3)):
            self.random.choice([self.keys.down, self.keys.press])("a")
        self.keys.up("a")

    def reject(self):
        self.meant[self.on_show()] = "reject"
        self.keys.type("rjust ask again")
        self.keys.press("Control+Enter")

    # Between two acts.

    def on_show(self):
        return self.page.get_by_role("article").get_attribute("data-review")

    def review(self, card):
        return self.console.api("GET", f"reviews/{card}")

    def decisions(self):
        rows = "SELECT id::text, decision_type FROM interlock_review WHERE closed_by = 'rosa'"
        return {card: kind for card, kind in self.console.sql(rows) if card in self.cards}

    def wait_for_loads(self):
        wait_in(self.page, lambda: not self.loads)
        expect(self.page.locator("[aria-busy=true], form.htmx-request")).to_have_count(0)
        self.page.wait_for_load_state()

    def check(self):
        wait_in(self.page, lambda: self.meant.keys() <= self.decisions().keys())
        self.wait_for_loads()
        stay_quiet(self.page)
        assert self.decisions() == self.meant, self.story

    def turn_to_a_waiting_card(self):
        discard = self.page.get_by_role("button", name="Discard changes")
        if discard.is_visible() and discard.is_enabled():
            discard.click()
        self.keys.press("Escape")
        waiting = [card for card in self.cards if self.review(card)["status"] == "pending"]
        if len(waiting) < CARDS:
            self.arrive(CARDS - len(waiting))
        card = self.random.choice(waiting)
        self.page.locator(f"#queued-{card} a").click()
        self.wait_for_loads()
        expect(self.page.locator(f"#card-{card}")).to_be_visible()
        stay_quiet(self.page)


ACTS = [
    Desk.write_with_no_field,
    Desk.write_a_sentence_that_begins_with_a,
    Desk.write_into_a_card_that_closes,
    Desk.write_a_response,
    Desk.approve_before_the_next_card_has_loaded,
    Desk.approve,
    Desk.reject,
]


@pytest.mark.parametrize("seed", [1, 2])
def test_no_card_gets_a_decision_that_was_not_meant_for_it(console, bench, visit, seed):
    desk = Desk(console, bench, visit, seed)
    for act in desk.random.sample(ACTS, len(ACTS)):
        desk.turn_to_a_waiting_card()
        desk.story.append(act.__name__)
        act(desk)
        desk.check()
