"""An asv environment that is this Python, with its own torch, plus one commit's package."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from asv import util
from asv.environment import Environment, EnvironmentUnavailable

from .._settings import package_path
from .._worker import Worker, WorkerLost
from ._session import session


class RunnerEnvironment(Environment):
    """Installs nothing and needs no network. The stack's versions are its requirements, so each has its own files."""

    tool_name = "runner"

    def __init__(self, conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: Any) -> None:
        running = f"{sys.version_info.major}.{sys.version_info.minor}"
        if python != running:
            raise EnvironmentUnavailable(f"the runner environment uses the Python that runs asv, {running}")
        self._requirements = {**requirements, **session.hardware.stack}
        super().__init__(conf, python, self._requirements, tagged_env_vars)
        self._source = package_path()
        self.package = Path(self._path, "site", self._source.name)

    def create(self) -> None:
        # Two runs in one environment would measure each other's commits.
        session.hold(str(Path(self._path).resolve()))
        super().create()

    def check_presence(self) -> bool:
        # Building it anew is cheap, and leaves nothing of a killed run.
        return False

    def _setup(self) -> None:
        Path(self._path).mkdir(parents=True)

    def _build_project(self, repo: Any, commit_hash: str, build_dir: str) -> None:
        """Python and Triton need no build."""

    def _uninstall_project(self) -> None:
        self._set_installed_commit_hash(None)
        shutil.rmtree(self.package.parent, ignore_errors=True)

    def _install_project(self, repo: Any, commit_hash: str, build_dir: str) -> None:
        self.package.parent.mkdir()
        source = Path(build_dir, self._source)
        if source.is_dir():
            shutil.copytree(source, self.package)
        else:
            # Otherwise an ordinary benchmark would go on to find the working tree's copy.
            self.package.with_suffix(".py").write_text('raise ModuleNotFoundError("not at this commit")\n')

    def run(self, args: list[str], **kwargs: Any) -> Any:
        """Run asv's own scripts, which discover the suite and run any ordinary benchmarks in it."""
        if args[1:2] == ["discover"]:
            return self._discover(*map(Path, args[2:]))
        path = os.pathsep.join([str(self.package.parent), *filter(None, sys.path)])
        # asv's script drops PYTHONPATH's entries unless ASV_PYTHONPATH is set too.
        search = {"PYTHONPATH": path, "ASV_PYTHONPATH": str(self.package.parent)}
        kwargs["env"] = {**kwargs.get("env", os.environ), **self._global_env_vars, **search}
        kwargs["timeout"] = kwargs.get("timeout") or self._install_timeout
        return util.check_output([sys.executable, *args], **kwargs)

    def _discover(self, suite: Path, listing: Path) -> None:
        with Worker(self._install_timeout, self.env_vars) as worker:
            try:
                worker.discover(self.package, suite, listing)
            except WorkerLost as error:
                raise util.UserError(worker.output() or str(error)) from error
