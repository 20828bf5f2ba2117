import pytest


@pytest.fixture(params=["sync", "async"])
def form(request):
    return request.param


@pytest.fixture
def work(bench):
    return {"bench": str(bench.folder)}
