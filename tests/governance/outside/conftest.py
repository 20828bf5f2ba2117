import pytest

from tests.support.outside import Caller


@pytest.fixture
def shop(people):
    return Caller(people)
