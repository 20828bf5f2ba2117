"""The `dependencies` of a `langgraph.json`: folders to import from, and packages to look for."""

import re
import shlex
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from interlock.conf.project import files
from interlock.protocol.errors import SetupError
from interlock.protocol.values import Json

_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*) *(?:[\[<>=!~@][^;]*)?")
# Poetry keeps its environments outside the project, where Interlock does not look.
_FROM_LOCK = {
    "uv.lock": "uv sync",
    "poetry.lock": 'poetry install, and give Interlock --python "$(poetry env info --executable)"',
}


@dataclass(frozen=True)
class Dependencies:
    folders: tuple[Path, ...]
    packages: tuple[str, ...]
    # Those of the packages that are not installed.
    absent: tuple[str, ...]
    # The paths that are listed, and are no folder.
    missing_folders: tuple[Path, ...]
    warnings: tuple[str, ...]

    @property
    def import_paths(self) -> list[Path]:
        return [
            path for folder in self.folders for path in (folder, folder / "src") if path.is_dir()
        ]

    @property
    def package_parents(self) -> list[Path]:
        """A listed folder with an `__init__.py` is also a package, under its own name."""
        return [folder.parent for folder in self.folders if (folder / "__init__.py").is_file()]

    def requirements(self, *, editable: bool) -> list[str]:
        """The arguments with which pip installs what the folders need."""
        wanted = []
        for folder in self.folders:
            if (folder / "requirements.txt").is_file():
                wanted += ["-r", str(folder / "requirements.txt")]
            elif (folder / "pyproject.toml").is_file() or (folder / "setup.py").is_file():
                wanted += ["-e", str(folder)] if editable else [str(folder)]
        return wanted

    def folder_with(self, name: str) -> Path | None:
        return next((folder for folder in self.folders if (folder / name).is_file()), None)

    def how_to_install(self, module: str) -> str:
        """A package's name is guessed only where a wrong guess cannot be a stranger's package."""
        package = module.partition(".")[0].replace("_", "-")
        for lock, command in _FROM_LOCK.items():
            if self.folder_with(lock):
                return (
                    f"Add {package} to the project's dependencies, if need be, and run: {command}"
                )
        wanted = [*self.absent, *self.requirements(editable=True)]
        if wanted:
            return f"Install the project's dependencies, with {package} among them: {_pip(wanted)}"
        if package in _OF_LANGCHAIN:
            return f"Install it: {_pip([package])}"
        return f"Install the package that provides it: {_pip(['PACKAGE'])}"


_OF_LANGCHAIN = (
    "deepagents",
    "langchain-anthropic",
    "langchain-aws",
    "langchain-community",
    "langchain-google-genai",
    "langchain-mcp-adapters",
    "langchain-ollama",
    "langchain-openai",
)


def read(config_path: Path, document: dict[str, Json]) -> Dependencies:
    listed = document.get("dependencies") or []
    if not (isinstance(listed, list) and all(isinstance(entry, str) for entry in listed)):
        raise SetupError(f'{config_path}: "dependencies" must be a list, such as ["."].')
    if isinstance(source := document.get("source"), dict):
        listed = [*listed, str(source.get("root") or ".")]
    folders, packages, absent, missing, warnings = [], [], [], [], []
    for entry in listed:
        folder, requirement = files.beside(config_path, entry), _REQUIREMENT.fullmatch(entry)
        if folder.is_dir():
            folders.append(folder)
        elif entry.startswith((".", "/")):
            missing.append(folder)
            warnings.append(f'"dependencies" names {folder}, which is not a folder.')
        else:
            packages.append(entry)
            if requirement and not _is_installed(requirement[1]):
                absent.append(entry)
                warnings.append(f"The dependency {entry} is not installed. Run: {_pip([entry])}")
    every = dict.fromkeys([*folders, config_path.parent])
    for lock, command in _FROM_LOCK.items():
        if _is_installed_as_a_tool() and any((folder / lock).is_file() for folder in every):
            warnings.append(
                f"The agents run on Interlock's own libraries, not on those of {lock}. "
                f"Run: {command}"
            )
    return Dependencies(
        tuple(every), tuple(packages), tuple(absent), tuple(missing), tuple(warnings)
    )


def _is_installed(name: str) -> bool:
    return any(metadata.distributions(name=name))


def _is_installed_as_a_tool() -> bool:
    """Whether this environment is one that `uv tool` or pipx made for Interlock alone."""
    return any(
        Path(sys.prefix, name).exists() for name in ("uv-receipt.toml", "pipx_metadata.json")
    )


def _pip(words: list[str]) -> str:
    if _is_installed_as_a_tool():
        return f"python3 -m venv .venv && .venv/bin/pip install langgraph {shlex.join(words)}"
    if not _is_installed("pip"):
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *words])
    return shlex.join([sys.executable, "-m", "pip", "install", *words])
