import pytest

from tests.support.console import PROJECT, Console


@pytest.fixture(scope="session")
def forms(tmp_path_factory):
    """A console for the project that has a graph in each form that LangGraph offers."""
    config = PROJECT.with_name("forms_project") / "langgraph.json"
    with Console(tmp_path_factory.mktemp("forms"), config) as up:
        yield up


@pytest.fixture(params=["sync", "async"])
def form(request):
    return request.param


@pytest.fixture
def work(bench):
    return {"bench": str(bench.folder)}
