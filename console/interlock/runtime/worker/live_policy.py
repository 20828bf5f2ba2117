"""Stores a saved `interlock.toml` as the version in force, and keeps the worker in step with it."""

import logging
import time
from pathlib import Path

from interlock.conf import project
from interlock.governance.rules import projects, rulebooks, versions
from interlock.policy import idle
from interlock.policy.model import Policy
from interlock.protocol.control import CheckHandlers
from interlock.protocol.errors import SetupError
from interlock.runs import agents
from interlock.runtime.worker import policy_file
from interlock.runtime.worker.database import through_outages
from interlock.runtime.worker.notifier import Notifier, check_destinations
from interlock.runtime.worker.policy_file import Reading
from interlock.runtime.worker.pool import Pool

logger = logging.getLogger(__name__)

_IMPORT_SECONDS = 60
# A mistake may be mended outside the file, as by writing a function that it names.
_RETRY_SECONDS = 5


class LivePolicy:
    """`is_alone` says that no other worker serves this console, so its file cannot be behind."""

    def __init__(self, config_path: Path, pool: Pool, worker: str, *, is_alone: bool) -> None:
        self._config_path, self._path = config_path, project.policy_path(config_path)
        self._pool, self._worker, self._is_alone = pool, worker, is_alone
        self._notifier = Notifier()
        self._reading, self._read_at = Reading(), 0.0
        # Of the last text that had no mistake.
        self._digest: str | None = None
        # Why the file as it stands is not in force.
        self.error = ""
        self.warnings: list[str] = []
        self.project_id: int | None = None
        self._about_services: list[str] = []

    def start(self) -> None:
        """With a broken file, a worker starts only if there is a stored version to enforce."""
        reading = policy_file.read(self._path)
        self._find_project()
        self._take(reading)
        stored = self._in_force()
        is_stored = bool(stored) and all(each.digest for each in stored.values())
        if self.error and not reading.is_blank and not is_stored:
            raise SetupError(self.error)
        for each in stored.values():
            project.check_auth(self._config_path, each.policy)
            if each.digest == versions.digest_of(reading.text or ""):
                # The file is good, so what is missing is this worker's own.
                check_destinations(each.policy.destinations)
        self._log_error()
        self._follow()
        self._notifier.start(lambda: list(self._pool.policies))

    def look(self) -> None:
        reading, error_before = policy_file.changed(self._path, self._reading), self.error
        if self.error and time.monotonic() - self._read_at > _RETRY_SECONDS:
            reading = reading or self._reading
        if reading:
            self._take(reading)
        if self.error != error_before:
            self._log_error()
        in_force = self._in_force()
        is_behind = in_force != self._pool.policies
        if reading or is_behind or self._misplaced_services(in_force) != self._about_services:
            self._follow()

    @property
    def _agents(self) -> list[str]:
        return [agent.name for agent in self._pool.catalogue.agents]

    @property
    def _folder(self) -> projects.Folder:
        return projects.Folder(str(self._path), self._agents, is_local=self._is_alone)

    def _in_force(self) -> dict[str, versions.Parsed]:
        """For its graphs, and for its project's services."""
        return through_outages(versions.in_force, self._agents, self.project_id)

    def _take(self, reading: Reading) -> None:
        try:
            self._store(self._checked(reading), reading)
            self.error = ""
        except SetupError as error:
            self.error = str(error)
        self._reading, self._read_at = reading, time.monotonic()

    def _log_error(self) -> None:
        if self.error:
            logger.warning("%s The last good version stays in force.", self.error)

    def _checked(self, reading: Reading) -> str:
        if reading.error:
            raise SetupError(reading.error)
        if reading.is_blank and self._has_policy():
            raise SetupError(
                f"{self._path} is {'gone' if reading.text is None else 'empty'}. "
                "To have no policy, leave only a comment in it."
            )
        policy = project.parse_policy(self._config_path, reading.text or "")
        check_destinations(policy.destinations)
        if policy.handlers:
            self._check_handlers(policy)
        return reading.text or ""

    def _has_policy(self) -> bool:
        """A lost mount, or a failed command that was to write the file, must lift no rule."""
        stored = self._in_force()
        return any(each.policy != Policy() for each in stored.values())

    def _check_handlers(self, policy: Policy) -> None:
        """They are agent code, which only an executor may import."""
        slot = self._pool.fork()
        problem = f"{self._path}: importing its functions ended the process, or never ended."
        try:
            slot.executor.send(CheckHandlers(policy.handlers))
            if slot.executor.poll(_IMPORT_SECONDS):
                problem = slot.executor.recv()
        except (EOFError, OSError):
            pass
        finally:
            slot.stop("The policy has been checked.")
            slot.close()
        if problem:
            raise SetupError(problem)

    def _store(self, text: str, reading: Reading) -> None:
        def is_saved() -> bool:
            return policy_file.read(self._path) == reading

        if self._is_alone:
            through_outages(versions.apply_to_project, text, self._folder, self._worker)
        else:
            saved = versions.Saved(
                text=text,
                at=reading.saved_at,
                replaces=self._digest,
                has_company=through_outages(agents.are_served, self._agents),
            )
            through_outages(versions.offer, saved, self._folder, self._worker, is_saved)
        self._digest = versions.digest_of(text)
        self._find_project()

    def _find_project(self) -> None:
        found = through_outages(projects.find, self._folder, self._digest or "")
        self.project_id = found.pk if found else None

    def _misplaced_services(self, in_force: dict[str, versions.Parsed]) -> list[str]:
        """Warnings about services that somebody may expect this file to govern."""
        own = [each.policy for each in in_force.values()]
        return [
            f"The service {name} is under the policy of another project, {other.policy_path}. "
            f"To move it here, run `interlock service set {name} --config {self._path}`."
            for name, other in through_outages(projects.other_services, self.project_id)
            if any(policy.names(name) for policy in own) or not other.is_served
        ]

    def _follow(self) -> None:
        """Any worker may have stored the version in force."""
        in_force = self._in_force()
        policies = {each.digest: each.policy for each in in_force.values()}
        warnings = self._notifier.follow({name: each.policy for name, each in in_force.items()})
        services = sorted(in_force.keys() - {*self._agents, versions.NO_AGENT})
        for policy in policies.values():
            warnings += idle.warnings(
                policy, self._agents, self._pool.catalogue.arguments, services
            )
        self._about_services = self._misplaced_services(in_force)
        warnings += self._about_services
        if not self.error and policies.keys() - {self._digest}:
            warnings.append(
                f"{self._path} on {self._worker} is not the version in force, and is ignored. "
                "To go back to it, run `interlock policy apply`."
            )
        fresh = [warning for warning in warnings if warning not in self.warnings]
        if in_force != self._pool.policies:
            fresh += through_outages(rulebooks.shortfalls, [p.rulebook for p in in_force.values()])
        for warning in fresh:
            logger.warning("%s", warning)
        self._pool.policies, self.warnings = in_force, warnings
