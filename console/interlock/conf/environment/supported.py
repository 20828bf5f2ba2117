"""The versions of Python and of the libraries on which agents keep every promise."""

from packaging.specifiers import SpecifierSet

from interlock.conf.environment.interpreters import Interpreter
from interlock.protocol.errors import SetupError

PYTHON = ">=3.11,<3.15"
# `runtime/langgraph` uses private names of these, so a version that it has not met is refused.
# A test holds pyproject.toml to the same ranges.
LIBRARIES = {
    "langchain": ">=1.1,<1.8",
    "langchain-core": ">=1.3,<1.10",
    "langgraph": ">=1.0.10rc1,<1.4",
    "langgraph-checkpoint": ">=4,<5",
    "langgraph-checkpoint-postgres": ">=3.0.3,<3.4",
    "langgraph-prebuilt": ">=1.0.8,<1.3",
}
# What else Interlock's own code imports beside the agents.
OTHERS = {
    "cel-expr-python": ">=0.1.4,<0.2",
    "jsonschema": ">=4.18,<5",
    "psutil": ">=6",
    "psycopg": ">=3.2.1,<4",
    "python-dotenv": ">=1,<2",
}


def require(found: Interpreter) -> None:
    if not _allows(PYTHON, found.version):
        raise SetupError(
            f"{found.path} is Python {found.version}, and agents need Python {PYTHON}. Make the "
            "project's environment with one of those, or name another with --python."
        )
    if "langgraph" not in found.packages:
        raise SetupError(
            f"{found.path} has no LangGraph. Install the project's dependencies there, or name "
            "another interpreter with --python."
        )
    problems = [
        f"\n  {name} is {found.packages[name]}, and must be {wanted}"
        for name, wanted in (LIBRARIES | OTHERS).items()
        if name in found.packages and not _allows(wanted, found.packages[name])
    ]
    if problems:
        raise SetupError(
            f"The environment of {found.path} has versions that Interlock does not support. "
            f"Change them in the project, and install it again.{''.join(problems)}"
        )


def _allows(wanted: str, version: str) -> bool:
    return SpecifierSet(wanted).contains(version, prereleases=True)
