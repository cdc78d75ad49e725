"""Build a checkout's package. As a process, this does it for `kernelwatch check` and `bisect`."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from asv.plugins.git import Git
from asv.util import ProcessError, UserError

from ._events import Report, answer

_LINES_SHOWN = 20


def build(command: str, checkout: Path, package: Path, site: Path, notify: Callable[[str], None]) -> None:
    """Run the command in the checkout, then copy the package into `site`, with the extension modules beside it.

    A build that fails leaves a package that says so when imported, so that every case fails with the reason.
    """
    built, copy = checkout / package, site / package.name
    # `python` and `pip` must be the ones that measure, whether or not their environment is activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    done = subprocess.run(
        command,
        shell=True,
        cwd=checkout,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode == 0 and built.is_dir():
        shutil.copytree(built, copy)
        for extension in built.parent.glob("*.so"):
            shutil.copy(extension, site)
        return
    lines = done.stdout.decode(errors="replace").strip().splitlines()
    for line in lines[-_LINES_SHOWN:]:
        notify(line)
    # A compiler's first complaint says more than the build tool's last.
    complaint = next((line for line in lines if re.search(r"\berror\b.*:", line, re.IGNORECASE)), "".join(lines[-1:]))
    reason = f"the build failed: {complaint.strip() or f'exit status {done.returncode}, and no {package}'}"
    copy.mkdir()
    (copy / "__init__.py").write_text(f"raise ImportError({reason!r})\n", encoding="utf-8")


def _build_commit(request: dict[str, Any], report: Report) -> None:
    repository = Path(request["repository"])
    with tempfile.TemporaryDirectory(dir=request["scratch"]) as folder:
        checkout = Path(folder, "project")
        try:
            Git(str(repository), str(repository)).checkout(str(checkout), request["commit"])
        except ProcessError as error:
            raise UserError(f"git could not check out {request['commit']} with its submodules: {error}") from error
        for name in request["edited"]:
            _bring_over(repository / name, checkout / name)
        package, site = Path(request["package"]), Path(request["site"])
        build(request["command"], checkout, package, site, lambda text: report("note", text=text))


def _bring_over(edited: Path, target: Path) -> None:
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    elif os.path.lexists(target):
        target.unlink()
    if edited.is_dir() and not edited.is_symlink():
        shutil.copytree(edited, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    elif os.path.lexists(edited):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(edited, target, follow_symlinks=False)


if __name__ == "__main__":
    answer(_build_commit)
