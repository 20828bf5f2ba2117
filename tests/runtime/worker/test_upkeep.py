from unittest import mock

from psycopg.errors import DiskFull

from interlock.runtime.worker import upkeep


def test_a_step_that_meets_a_full_disk_is_done_once_there_is_room(monkeypatch):
    monkeypatch.setattr(upkeep, "_TICK_SECONDS", 0)
    step = mock.Mock(side_effect=[DiskFull(), DiskFull(), None])
    upkeep.until_done(step)
    assert step.call_count == 3
