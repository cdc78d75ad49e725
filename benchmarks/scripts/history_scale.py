"""Time `kernelwatch regressions` on a made-up history and on one ten times as long, beside `asv publish`.

    python benchmarks/scripts/history_scale.py [--commits 500] [--runners 4] [--series 300]

Exits with 1 if a bar is missed. CPU seconds are judged, since they hold on a busy machine too.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

REGRESSIONS = ("kernelwatch", "regressions", "--format", "json")
STEPPING = 5  # One series in this many gets 20% slower halfway.


class Cost(NamedTuple):
    cpu: float
    wall: float
    gigabytes: float


def make_project(root: Path, commits: int, runners: int, series: int) -> list[str]:
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", root], check=True)
    dates = [1_600_000_000 + 600 * number for number in range(commits)]
    log = "".join(f"commit refs/heads/main\ncommitter Test <test@example.org> {date} +0000\ndata 0\n" for date in dates)
    subprocess.run(["git", "-C", root, "fast-import", "--quiet"], input=log.encode(), check=True)
    hashes = subprocess.check_output(["git", "-C", root, "rev-list", "--reverse", "main"], text=True).split()
    config = {"version": 1, "project": "made", "repo": ".", "branches": ["main"], "environment_type": "existing"}
    (root / "asv.conf.json").write_text(json.dumps(config))

    names = [f"suite.time_{number}" for number in range(series)]
    rng = np.random.default_rng(0)
    for runner in (f"runner-{number}" for number in range(runners)):
        folder = root / "results" / runner
        folder.mkdir(parents=True)
        (folder / "machine.json").write_text(json.dumps({"machine": runner, "version": 1}))
        shared = {"version": 2, "env_name": "py", "python": "3", "params": {"machine": runner}, "requirements": {}}
        for number, (commit, date) in enumerate(zip(hashes, dates, strict=True)):
            times = 1e-3 * rng.lognormal(sigma=0.015, size=series)
            times[::STEPPING] *= 1.2 if number >= commits // 2 else 1
            rows = {name: [[value], [], "1"] for name, value in zip(names, times.tolist(), strict=True)}
            own = {"commit_hash": commit, "date": 1000 * date, "result_columns": ["result", "params", "version"]}
            (folder / f"{commit[:8]}-py.json").write_text(json.dumps({**shared, **own, "results": rows}))
    entry = {"type": "time", "unit": "seconds", "params": [], "param_names": [], "version": "1", "code": ""}
    listed = {name: {"name": name, **entry} for name in names}
    (root / "results/benchmarks.json").write_text(json.dumps({**listed, "version": 2}))
    return hashes


def cost_of(root: Path, label: str, *module: str) -> Cost:
    env = {**os.environ, "XDG_CACHE_HOME": str(root / "cache")}
    start = time.perf_counter()
    with (root / "output").open("w") as output:
        process = subprocess.Popen([sys.executable, "-m", *module], cwd=root, env=env, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    cost = Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9)
    print(f"  {label:26}{cost.cpu:7.1f} s CPU{cost.wall:7.1f} s wall{cost.gigabytes:6.2f} GB", flush=True)
    return cost


def measure(commits: int, runners: int, series: int, with_asv: bool) -> dict[str, Cost]:
    print(f"{commits:,} commits, {commits * runners * series:,} cells", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        hashes = make_project(root, commits, runners, series)
        costs = {"asv": cost_of(root, "asv publish", "asv", "publish", "--no-pull")} if with_asv else {}
        newest = root / "results/runner-0" / f"{hashes[-1][:8]}-py.json"
        held_back = newest.rename(root / "held-back")
        costs["cold"] = cost_of(root, "kernelwatch, cold", *REGRESSIONS)
        held_back.rename(newest)
        costs["update"] = cost_of(root, "kernelwatch, one new file", *REGRESSIONS)
        changes = json.loads((root / "output").read_text())["changes"]
    found = sum(change["commit"] == hashes[commits // 2] for change in changes)
    others = sum(change["confirmed"] for change in changes) - found
    planted = runners * len(range(0, series, STEPPING))
    print(f"  {found} of {planted} planted steps found, and {others} other confirmed changes")
    if found < 0.98 * planted:
        sys.exit("too many planted steps were missed for the times to mean anything")
    return costs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--commits", type=int, default=500)
    parser.add_argument("--runners", type=int, default=4)
    parser.add_argument("--series", type=int, default=300)
    options = parser.parse_args()
    short = measure(options.commits, options.runners, options.series, with_asv=True)
    long = measure(10 * options.commits, options.runners, options.series, with_asv=False)

    cold, update = (short["asv"].cpu / short[name].cpu for name in ("cold", "update"))
    growth = max(long[name].cpu / short[name].cpu for name in long)
    memory = max(cost.gigabytes for cost in long.values())
    print(f"Faster than asv publish: {cold:.1f}x cold (bar 5), {update:.1f}x after one new file (bar 8)")
    print(f"Ten times the commits: {growth:.1f}x the time (bar 12), {memory:.2f} GB (bar 1.5)")
    return int(cold < 5 or update < 8 or growth > 12 or memory > 1.5)


if __name__ == "__main__":
    sys.exit(main())
