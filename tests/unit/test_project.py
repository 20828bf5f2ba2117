import pytest

from interlock import config, project
from interlock.protocol.errors import SetupError


def read(folder, text):
    (folder / "langgraph.json").write_bytes(text.encode())
    return project.read(folder / "langgraph.json")


def test_a_project_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / ".env").write_bytes("\ufeffKEY=välue\r\n".encode())
    text = '\ufeff{\r\n"graphs": {"a": "./a.py:g"}, "env": ".env", "dependencies": [".", "httpx"]}'
    found = read(tmp_path, text)
    assert found.graphs == (project.GraphSpec("a", "./a.py:g"),)
    assert (found.env, found.import_paths) == ({"KEY": "välue"}, (tmp_path,))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{\n"graphs" {}}', "langgraph.json.*line 2"),
        ("[]", "names no agents"),
        ('{"graphs": {"a": 1}}', "file.py:variable"),
        ('{"graphs": {"a": "a.py:g"}, "auth": {"path": "x"}}', "would not enforce"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, words):
    with pytest.raises(SetupError, match=words):
        read(tmp_path, text)


def test_a_bare_database_url_belongs_to_the_agents(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql:///theirs")
    assert config.database_options()["dbname"] == "interlock"


def test_a_bad_database_url_is_not_repeated(monkeypatch):
    monkeypatch.setenv("INTERLOCK_DATABASE_URL", "mysql://me:hunter2@localhost/x")
    with pytest.raises(SetupError, match="postgresql://") as refused:
        config.database_options()
    assert "hunter2" not in str(refused.value)


def test_a_bad_number_names_its_variable(monkeypatch):
    monkeypatch.setenv("INTERLOCK_MAX_RUNS", "many")
    with pytest.raises(SetupError, match="INTERLOCK_MAX_RUNS is 'many'"):
        config.worker_limits()
