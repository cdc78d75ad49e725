"""The files that `kernelwatch init` writes."""

import json
import re
from importlib.resources import files

from ..errors import UserError

SUITE, RESULTS = "benchmarks/suite", "benchmarks/results"
PLUGIN = {"plugins": [".kernelwatch_bench.plugin"], "environment_type": "runner"}

_TEMPLATES = files(__package__) / "templates"
_OWN_INSTALL = re.compile(r"(?<= install --quiet )(?:\.|'\.(?P<extras>\[\w+\])')$", re.MULTILINE)


def config_text(name: str, branch: str) -> str:
    config = {
        "version": 1,
        "project": name,
        "repo": ".",
        "branches": [branch],
        **PLUGIN,
        "benchmark_dir": SUITE,
        "results_dir": RESULTS,
        "env_dir": ".asv/env",
        "html_dir": ".asv/html",
        "default_benchmark_timeout": 300,
    }
    return json.dumps(config, indent=4) + "\n"


def settings_text(package: str, build: str | None) -> str:
    settings = f"format = 1\n\n# The code under test.\npackage = {_quoted(package)}\n"
    if build:
        settings += f"# Run at the top of a private checkout of each commit.\nbuild = {_quoted(build)}\n"
    return settings


def example_text() -> str:
    return (_TEMPLATES / "example.py.txt").read_text(encoding="utf-8")


def workflow_files(branch: str, results: str, source: str) -> dict[str, str]:
    """Return kernelwatch's own workflows, which the templates are links to, made to install it from `source`."""
    if not re.fullmatch(r"[\w.][\w./-]*", results) or results.startswith(".."):
        raise UserError(f"the workflows cannot commit {results!r}: change results_dir, or pass --no-workflows")
    workflows = {}
    for name in ("check.yml", "alert.yml", "history.yml"):
        text = (_TEMPLATES / name).read_text(encoding="utf-8").replace(RESULTS, results)
        text = _OWN_INSTALL.sub(lambda found: f"'kernelwatch{found['extras'] or ''} @ {source}'", text)
        workflows[f".github/workflows/{name}"] = text.replace("branches: [main]", f"branches: [{_quoted(branch)}]")
    return workflows


def _quoted(text: str) -> str:
    """TOML and YAML both read a JSON string."""
    return json.dumps(text, ensure_ascii=False)
