"""A scratch git repository with a toy package and suite, for tests that drive the real asv."""

import json
import os
import subprocess
import sys
import time
from ast import literal_eval
from itertools import product
from pathlib import Path
from textwrap import dedent, indent

import psutil

from kernelwatch_bench._records.evidence import Evidence

ROOT = Path(__file__).parents[1]

SUITE = """
import torch

from kernelwatch_bench import Call, Family, Tolerance, Work, grid

family = Family(
    "toy",
    version=1,
    cases=grid(size=[8, 16], small=True),
    inputs=lambda case, device: torch.randn(case.size, device=device),
    reference=lambda case, x: 2 * x,
    tolerance=Tolerance(rtol=0.01),
    work=lambda case, x: Work(bytes=2 * x.nbytes, flops=case.size),
)


@family.kernel
def kernel(ops, case, x):
    return Call(ops.need("double"), x)


@family.baseline
def eager(case, x):
    return Call(lambda x: x + x, x)


track_time, track_host_time, track_error = family.benchmarks()
"""


def package_source(body="return 2 * x"):
    """The toy package, with this as the body of its kernel `double(x)`."""
    # torch takes seconds to import, which an ordinary benchmark's own process would pay at every commit.
    imports = "os, time, torch" if "torch" in body else "os, time"
    return f"import {imports}\n\ndef double(x):\n{indent(dedent(body).strip(), '    ')}\n"


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Toy:
    """`package/toy_ops` is measured by `suite/toy.py`, into `results`. It starts with one commit and no package."""

    def __init__(self, root):
        self.root = Path(root)
        self.results = self.root / "results"
        config = json.loads((ROOT / "asv.conf.json").read_text())
        config.update(project="toy", benchmark_dir="suite", results_dir="results")
        self.write("asv.conf.json", json.dumps(config))
        self.write("kernelwatch.toml", 'format = 1\npackage = "package/toy_ops"\n')
        self.write(".gitignore", ".asv/\nresults/\n__pycache__/\n")
        self.write("suite/__init__.py", "")
        self.write("suite/toy.py", SUITE)
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "Toy")
        self.git("config", "user.email", "toy@example.org")
        self.first = self.commit("Add the suite")

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def git(self, *args):
        return subprocess.check_output(["git", *args], cwd=self.root, text=True).strip()

    def commit(self, subject):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def edit_kernel(self, body="return 2 * x"):
        self.write("package/toy_ops/__init__.py", package_source(body))

    def commit_kernel(self, body="return 2 * x", subject="Change the kernel"):
        self.edit_kernel(body)
        return self.commit(subject)

    def start(self, program, *args, env=None):
        """Start `asv` or `kernelwatch` here, on the CPU."""
        return subprocess.Popen(
            [sys.executable, "-m", program, *map(str, args)],
            cwd=self.root,
            env={**os.environ, "CUDA_VISIBLE_DEVICES": "", "COLUMNS": "200", **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, program, *args, env=None):
        with self.start(program, *args, env=env) as process:
            stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def result_file(self, commit):
        (path,) = self.results.glob(f"*/{commit[:8]}-*.json")
        return path

    def rows(self, commit):
        stored = json.loads(self.result_file(commit).read_text())
        return {name: dict(zip(stored["result_columns"], row, strict=False)) for name, row in stored["results"].items()}

    def cells(self, commit, benchmark="toy.track_time"):
        """A benchmark's stored values, by their parameters."""
        row = self.rows(commit)[benchmark]
        keys = [tuple(map(literal_eval, texts)) for texts in product(*row["params"])]
        return dict(zip(keys, row["result"] or [None] * len(keys), strict=True))

    def evidence(self, commit):
        """The evidence lines, by case."""
        lines = Evidence(self.result_file(commit).with_suffix(".evidence.jsonl").read_text()).cases.values()
        return {line["case"]: line for line in lines}
