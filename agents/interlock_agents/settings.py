"""The operations agent's file tools. They reach only the services' settings in the demo folder."""

from pathlib import Path

from langchain_core.tools import ToolException, tool

from interlock import effect
from interlock_agents.files import demo_file

_TEMPLATE = """\
[service]
name = "{name}"
port = {port}

[limits]
workers = 4
timeout = 10  # seconds
retries = 2

[logging]
level = "info"
"""
_PORTS = {"web": 8080, "database": 5432, "search": 9200}
FILES = {f"settings/{name}.toml": name for name in _PORTS}


def _file(file_path: str) -> Path:
    if file_path not in FILES:
        raise ToolException(f"There is no file {file_path}. The files are {', '.join(FILES)}.")
    path, name = demo_file(file_path), FILES[file_path]
    if not path.exists():
        path.write_text(_TEMPLATE.format(name=name, port=_PORTS[name]))
    return path


@tool
@effect(kind="read_only")
def read_file(file_path: str) -> str:
    """Read settings/web.toml, settings/database.toml or settings/search.toml."""
    return _file(file_path).read_text()


@tool
def edit_file(file_path: str, old_string: str, new_string: str) -> str:
    """Replace a text that occurs once in a settings file. Include the lines around the change."""
    path = _file(file_path)
    text = path.read_text()
    if (count := text.count(old_string)) != 1:
        raise ToolException(f"Nothing was changed: old_string occurs {count} times in the file.")
    path.write_text(text.replace(old_string, new_string))
    return f"Edited {path}"


TOOLS = [read_file, edit_file]
for _tool in TOOLS:
    _tool.handle_tool_error = True
