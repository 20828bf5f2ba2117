import json

import pytest
from langgraph_cli.schemas import Config

from interlock.conf import project, variables
from interlock.conf.project import fields
from interlock.protocol.errors import SetupError


def read(folder, text):
    (folder / "langgraph.json").write_bytes(text.encode())
    return project.read(folder / "langgraph.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_files_read_the_same_however_they_were_saved(tmp_path, encoding, end):
    folder = tmp_path / "мой проект"
    (folder / "my lib" / "src").mkdir(parents=True)
    texts = {
        "langgraph.json": '{\n"graphs": {"請求": "./a.py:g"}, "env": ".env",\n'
        '"dependencies": [".\\\\my lib", "httpx>=0.1"]}',
        ".env": '# keys\nexport KEY=välue\nPEM="one\ntwo"\n',
        "interlock.toml": '[tools."支払"]\neffect = "read_only"\n',
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding, newline=end)
    found = project.read(project.find(str(folder)))
    assert (found.graphs, found.warnings) == ((project.GraphSpec("請求", "./a.py:g"),), ())
    assert found.env == {"KEY": "välue", "PEM": "one\ntwo"}
    assert found.dependencies.import_paths == [folder / "my lib", folder / "my lib/src", folder]
    assert project.policy_of(found.path).tools == {"支払": {"effect": "read_only"}}


def test_env_files_that_were_joined_read_as_one(tmp_path):
    (tmp_path / ".env").write_bytes("A=1\r\n".encode("utf-8-sig") + "B=2\nC".encode("utf-8-sig"))
    assert read(tmp_path, '{"graphs": {"a": "a:g"}, "env": ".env"}').env == {"A": "1", "B": "2"}


@pytest.mark.parametrize("line", [b'KEY="hunter2', b"KEY=hunter2\xe4", b"sk-hunter2"])
def test_a_broken_env_file_is_named_with_its_line_and_without_its_secret(tmp_path, line):
    (tmp_path / ".env").write_bytes(b"A=1\n\n" + line + b"\n")
    with pytest.raises(SetupError, match=r"\.env, line 3") as refused:
        read(tmp_path, '{"graphs": {"a": "a.py:g"}, "env": ".env"}')
    assert "hunter2" not in str(refused.value)


def test_every_field_of_langgraph_clis_schema_has_a_fate():
    ours = [*fields.USED, *fields.FOR_IMAGES, *fields.UNSUPPORTED]
    assert sorted(ours) == sorted(Config.__annotations__)


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ({"http": {"app": "./app.py:app"}}, '"http" is not supported'),
        ({"encryption": {"path": "x"}}, "NOT encrypted"),
        ({"store": {"index": {"dims": 3}}}, '"store.index" needs "embed"'),
        ({"store": {"index": {"dims": 3, "embed": "a:b", "fields": [1]}}}, "a list of texts"),
        ({"store": {"index": {"dims": 3, "embed": "a:b", "k": 1}}}, '"store.index.k" is not'),
        ({"store": {"ttl": {"default_ttl": 5}}}, '"store.ttl" is not supported'),
        ({"image_distro": "wolfi"}, 'ignores "image_distro"'),
        ({"python_version": "3.1"}, '"python_version" is 3.1,'),
        ({"dependancies": ["."]}, 'Did you mean "dependencies"'),
        ({"dependencies": ["nobody-has-this>=2"]}, "pip install 'nobody-has-this>=2'"),
        ({"dependencies": ["./gone"]}, "gone, which is not a folder"),
        ({"env": ".env"}, "which does not exist"),
    ],
)
def test_what_has_no_effect_is_named_in_a_warning(tmp_path, field, words):
    [warning] = read(tmp_path, json.dumps({"graphs": {"a": "a.py:g"}} | field)).warnings
    assert words in warning


def test_auth_is_let_through_only_by_an_opt_out_and_still_warns(tmp_path):
    found = read(tmp_path, '{"graphs": {"a": "a.py:g"}, "auth": {"path": "x"}}')
    with pytest.raises(SetupError, match="would not enforce"):
        project.policy_of(found.path)
    (tmp_path / "interlock.toml").write_text("ignore_auth = true")
    assert project.policy_of(found.path).ignore_auth
    [warning] = found.warnings
    assert '"auth" is not supported' in warning


def test_env_may_be_a_table(tmp_path):
    found = read(tmp_path, '{"graphs": {"a": "a.py:g"}, "env": {"A": "x", "B": true, "C": 2}}')
    assert found.env == {"A": "x", "B": "true", "C": "2"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{\n"graphs" {}}', "langgraph.json.*line 2"),
        ("[]", "names no agents"),
        ('{"graph": {}}', "names no agents"),
        ('{"graphs": {"a": 1}}', "file.py:variable"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, words):
    with pytest.raises(SetupError, match=words):
        read(tmp_path, text)


@pytest.mark.parametrize("given", [None, ".", "interlock.toml"])
def test_a_policy_alone_is_a_project_until_graphs_are_named(tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "interlock.toml").write_text("[budgets]\ntool_calls = 1")
    found = project.read(project.find(given))
    assert (found.graphs, project.policy_of(found.path).budgets) == ((), {"tool_calls": 1})
    assert read(tmp_path, '{"graphs": {}}').graphs == ()
    assert project.find(given) == tmp_path / "langgraph.json"


def test_a_file_that_is_named_and_missing_is_no_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert project.find(None) == variables.shipped("agents") / "langgraph.json"
    (tmp_path / "draft.toml").touch()
    for given, words in (".", "no file"), ("interlock.toml", "no file"), ("draft.toml", "Rename"):
        with pytest.raises(SetupError, match=words):
            project.read(project.find(given))
    (tmp_path / "interlock.toml").touch()
    with pytest.raises(SetupError, match="no file"):
        project.read(project.find("langgraph.json"))


def test_a_bare_database_url_belongs_to_the_agents(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql:///theirs")
    assert variables.database_options()["dbname"] == "interlock"


def test_a_bad_database_url_is_not_repeated(monkeypatch):
    monkeypatch.setenv("INTERLOCK_DATABASE_URL", "mysql://me:hunter2@localhost/x")
    with pytest.raises(SetupError, match="postgresql://") as refused:
        variables.database_options()
    assert "hunter2" not in str(refused.value)


def test_a_bad_number_names_its_variable(monkeypatch):
    monkeypatch.setenv("INTERLOCK_MAX_RUNS", "many")
    with pytest.raises(SetupError, match="INTERLOCK_MAX_RUNS is 'many'"):
        variables.worker_limits()
