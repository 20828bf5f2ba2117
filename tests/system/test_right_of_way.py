"""The clock is the test's own, and a hold's limit is far longer than a test may take."""

import threading
from types import SimpleNamespace

import pytest

from interlock.system import right_of_way

LONGEST = 1000


@pytest.fixture
def clock(monkeypatch):
    made = SimpleNamespace(now=1.0, monotonic=lambda: made.now)
    monkeypatch.setattr(right_of_way, "time", made)
    return made


@pytest.fixture
def way(clock):
    return right_of_way.RightOfWay(LONGEST)


def test_other_work_waits_until_the_holder_releases(way):
    way.take("cancel")
    other = threading.Thread(target=way.give_way, daemon=True)
    other.start()
    way.release("another cancel")
    other.join(0.05)
    assert other.is_alive()
    way.release("cancel")
    other.join(10)
    assert not other.is_alive()


def test_a_hold_ends_by_itself_and_later_cancels_do_not_prolong_it(way, clock):
    way.take("stuck")
    clock.now += LONGEST - 1
    way.take("retry")
    assert way.is_held
    clock.now += 1
    assert not way.is_held
    way.give_way()


def test_other_work_has_as_long_as_the_last_hold_took(way, clock):
    way.take("first")
    clock.now += 10
    way.release("first")
    clock.now += 9
    way.take("too soon")
    assert not way.is_held
    clock.now += 1
    way.take("second")
    assert way.is_held


def test_long_work_pauses_at_its_next_item(way):
    cancel = object()
    items, done = way.paced("ab"), []
    done.append(next(items))
    way.take(cancel)
    rest = threading.Thread(target=done.extend, args=[items], daemon=True)
    rest.start()
    rest.join(0.1)
    assert done == ["a"]
    way.release(cancel)
    rest.join(30)
    assert done == ["a", "b"]
