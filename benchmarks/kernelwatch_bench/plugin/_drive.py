"""`asv run` for `kernelwatch run`, which starts this as a process and never imports it.

It reads one JSON request from stdin, and prints one JSON event a line. asv's own talk goes to stderr.
"""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.commands.run import Run
from asv.config import Config
from asv.console import log
from asv.util import UserError

from .._benchmarks import ATTRIBUTE
from .._selection import Selection
from .._suite import module_names
from .._worker import Worker, WorkerLost
from ._session import session
from ._stored import case_names

_stock_discover = Benchmarks.discover


def _discover(conf: Config, *args: Any, **kwargs: Any) -> Benchmarks:
    try:
        return _stock_discover(conf, *args, **kwargs)
    except UserError:
        # asv's own error says only that something failed.
        suite = Path(conf.benchmark_dir).resolve()
        with Worker() as worker:
            for name in module_names(suite):
                try:
                    worker.family(suite, name)
                except WorkerLost as error:
                    raise UserError(f"{conf.benchmark_dir}/{name}.py cannot be imported: {error}") from error
        raise


def _narrowed(benchmarks: Benchmarks, selection: Selection, quick: bool) -> Benchmarks:
    ours = {name: benchmark for name, benchmark in benchmarks.items() if ATTRIBUTE in benchmark}
    only_small = quick or session.hardware.device != "cuda"
    chosen = selection.apply(
        {
            each[ATTRIBUTE]["family"]: each[ATTRIBUTE]["small"] if only_small else case_names(each)
            for each in ours.values()
        }
    )
    if selection.overrides:
        for benchmark in ours.values():
            if cases := chosen.get(benchmark[ATTRIBUTE]["family"]):
                benchmark["params"][0] = [repr(case) for case in cases]
                benchmark[ATTRIBUTE]["small"] = cases
    left_out = set(benchmarks) - set(ours) if selection.families or selection.filters or selection.overrides else set()
    for name, benchmark in ours.items():
        cases = chosen.get(benchmark[ATTRIBUTE]["family"], [])
        # One benchmark's cells are enough to select a case in all three.
        if cases and benchmark[ATTRIBUTE]["measure"] == "error":
            benchmarks.benchmark_selection[name] = [i for i, case in enumerate(case_names(benchmark)) if case in cases]
        else:
            left_out.add(name)
    return benchmarks.filter_out(left_out)


def _run(request: dict[str, Any]) -> None:
    from asv.plugin_manager import plugin_manager

    conf = Config.load(request["config"])
    if conf.environment_type != "runner":
        raise UserError('asv.conf.json needs "environment_type": "runner" and "plugins": [".kernelwatch_bench.plugin"]')
    for plugin in conf.plugins:
        plugin_manager.import_plugin(plugin)
    conf.results_dir = request["results"]
    session.peers, session.resume = request["peers"], request["resume"]
    selection = Selection(request["families"], request["filters"], request["overrides"])
    Benchmarks.discover = lambda *args, **kwargs: _narrowed(_discover(*args, **kwargs), selection, request["quick"])
    status = Run.run(
        conf,
        range_spec=request["commits"],
        machine=request["runner"],
        quick=request["quick"],
        attribute=request["attributes"],
        show_stderr=True,
    )
    if status == 1:
        raise UserError(f"{conf.benchmark_dir} holds no benchmarks")


def main() -> None:
    events = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    session.report = lambda event, **details: print(json.dumps({"event": event, **details}), file=events)
    request = json.loads(sys.stdin.readline())
    # The parent holds stdin open for as long as it lives, and a run must not outlive it.
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
    log.enable()
    try:
        _run(request)
    except UserError as error:
        session.report("error", text=str(error))
        sys.exit(1)
    finally:
        log.flush()


if __name__ == "__main__":
    main()
