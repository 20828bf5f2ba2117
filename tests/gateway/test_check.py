import json
import shutil
import subprocess
import sys

from tests.support.console import clean_environment
from tests.support.gated_console import PROJECT


def check(folder, *options):
    env = clean_environment(INTERLOCK_DATA_DIR=str(folder / "data"), INTERLOCK_MCP_DESK="key")
    command = [sys.executable, "-Pm", "interlock", "check", *options]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_check_lists_a_servers_tools_and_finds_a_misspelt_mask(tmp_path):
    shutil.copytree(PROJECT, tmp_path, dirs_exist_ok=True)
    (tmp_path / "interlock.toml").write_text("""
        [tools.pay]
        mask = ["cart"]
        [mcp.desk]
        command = ["python", "desk.py"]
        services = ["shop"]
        trust_read_only_hint = true
        [mcp.old]
        command = ["python", "one_revision.py", "2024-11-05"]
        services = ["shop"]
        [mcp.new]
        command = ["python", "one_revision.py", "2026-07-28"]
        services = ["shop"]
        [mcp.keyless]
        command = ["python", "desk.py"]
        env = { KEY = "${INTERLOCK_MCP_UNSET}" }
        services = ["shop"]
    """)
    done = check(tmp_path)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0, done.stderr
    assert {"/mcp/desk, for shop", "pay undeclared is reviewed", "look read_only runs"} <= {*lines}
    assert lines.count("greet undeclared is reviewed") == 2
    assert "Not checked: " in done.stdout
    assert "masks 'cart', which is not an argument. Did you mean 'card'?" in done.stdout


def test_check_fails_if_a_command_does_not_start(tmp_path):
    entry = '[mcp.desk]\ncommand = ["python", "gone.py"]\nservices = ["shop"]\n'
    (tmp_path / "interlock.toml").write_text(entry)
    done = check(tmp_path, "--json")
    [server] = json.loads(done.stdout)["mcp"]
    assert done.returncode == 1
    assert server["error"] == "The server is not available: it exited with status 2."
