"""Measure two versions of the package against each other, for `kernelwatch check` and `bisect`.

They run this module as a process, so that torch is imported once for all rounds. Each line of JSON that they send names
a task, and is answered by events, the last of them "done" or "error".
"""

import json
import os
import re
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from queue import SimpleQueue
from typing import Any, cast

from asv.util import UserError

from ._locks import hold
from ._record import KERNEL, Record, Request, Role
from ._rounds import measure_round
from ._selection import Selection
from ._suite import module_names
from ._worker import Worker, WorkerLost

Message = dict[str, Any]

_GRACE_SECONDS = 2
_FIXED_OPERATOR = re.compile(rb"""\b(custom_op|triton_op|Library)\(\s*["']|\bdefine\(\s*["']\w+::""")


class _Tasks:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._hardware = worker.hardware()
        if self._hardware.card:
            hold(self._hardware.card, lambda text: _say("notice", text=text))

    def hardware(self) -> Iterator[Message]:
        yield self._hardware._asdict()

    def cases(self, suites: Sequence[str], families: Sequence[str], filters: Sequence[str]) -> Iterator[Message]:
        """For each suite, yield the selected cases that this machine runs, and why any file does not load."""
        outlines = [self._outline(Path(suite)) for suite in suites]
        offered: dict[str, list[str]] = {}
        for cases, faults in outlines:
            for family in [*cases, *faults]:
                offered[family] = [*offered.get(family, []), *cases.get(family, [])]
        try:
            chosen = Selection(families, filters).apply(offered)
        except UserError:
            if not any(faults for _, faults in outlines):
                raise
            # What was asked for may be in a file that does not load, and that is the fault to show.
            chosen = {}
        for cases, faults in outlines:
            selected = [(family, case) for family in cases for case in cases[family] if case in chosen.get(family, [])]
            yield {"cases": selected, "faults": faults}

    def _outline(self, suite: Path) -> tuple[dict[str, list[str]], dict[str, str]]:
        cases, faults = {}, {}
        for name in module_names(suite):
            try:
                if outline := self._worker.family(suite, name):
                    cases[name] = outline.cases if self._hardware.device == "cuda" else outline.small
            except WorkerLost as error:
                faults[name] = str(error)
        # Whatever importing one suite did must not reach the other's cases.
        self._worker.stop()
        return cases, faults

    def round(
        self, cases: Sequence[Message], packages: Mapping[str, str], apart: bool, baselines: bool
    ) -> Iterator[Message]:
        """Measure each case once on each package, the packages in the order given. Items come in the cases' order."""
        folders = {side: Path(folder) for side, folder in packages.items()}
        roles: list[Role] = [KERNEL, "baseline"] if baselines else [KERNEL]
        for suite, group in groupby(cases, lambda case: Path(case["suite"])):
            names = [(case["family"], case["case"]) for case in group]
            if not apart and all(_can_share_a_process(folder, suite) for folder in folders.values()):
                for record in self._measure(suite, names, folders, roles):
                    yield _item({side: (record, f"{KERNEL}@{side}") for side in folders})
            else:
                rounds = [list(self._measure(suite, names, {"": folder}, roles)) for folder in folders.values()]
                for records in zip(*rounds, strict=True):
                    yield _item({side: (record, KERNEL) for side, record in zip(folders, records, strict=True)})

    def _measure(
        self, suite: Path, names: Sequence[tuple[str, str]], packages: Mapping[str, Path], roles: Sequence[Role]
    ) -> Iterator[Record]:
        requests = [Request(suite, family, case, packages, roles) for family, case in names]
        for _, record in measure_round(self._worker, requests, self._hardware):
            yield record


@cache
def _can_share_a_process(package: Path, suite: Path) -> bool:
    """Tell whether a second copy can be loaded under another name. If not, both sides would run the same code."""
    by_name = re.compile(rb"^\s*(from|import)\s+%s\b" % re.escape(package.name.encode()), re.MULTILINE)
    sources = [path.read_bytes() for path in package.rglob("*.py")]
    return not (
        any(package.rglob("*.so"))
        or any(package.parent.glob("*.so"))
        or any(_FIXED_OPERATOR.search(source) or by_name.search(source) for source in sources)
        or any(by_name.search(path.read_bytes()) for path in suite.rglob("*.py"))
    )


def _item(sides: Mapping[str, tuple[Record, str]]) -> Message:
    item: Message = {"sides": {}, "baselines": {}, "clock": None}
    for side, (record, label) in sides.items():
        outcomes = record["implementations"]
        item["clock"] = record.get("clock", item["clock"])
        # A busy host only ever adds time, so by its clock the shortest sample is the steadiest.
        typical: Callable[[list[float]], float] = min if item["clock"] == "wall" else statistics.median
        summary = item["sides"][side] = dict(outcomes[label])
        for key, measure, reduce in (("samples", "time", typical), ("host_samples", "host_time", min)):
            if samples := summary.pop(key, None):
                summary[measure] = reduce(cast(list[float], samples))
        for name, outcome in outcomes.items():
            if name.startswith("baseline:") and "samples" in outcome:
                item["baselines"][name.partition(":")[2]] = typical(outcome["samples"])
    return item


def _say(event: str, **details: object) -> None:
    print(json.dumps({"event": event, **details}), flush=True)


def _listen(requests: SimpleQueue[str | None]) -> None:
    """Queue the requests. The parent holds stdin open for as long as it lives, and measuring must not outlive it."""
    with os.fdopen(os.dup(0)) as lines:
        for line in lines:
            requests.put(line)
    requests.put(None)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def main() -> None:
    requests: SimpleQueue[str | None] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    with Worker(timeout=float(sys.argv[1])) as worker:
        tasks = None
        for request in map(json.loads, iter(requests.get, None)):
            try:
                tasks = tasks or _Tasks(worker)
                for item in getattr(tasks, request.pop("task"))(**request):
                    _say("item", item=item)
            except (UserError, WorkerLost) as error:
                _say("error", text=str(error))
            else:
                _say("done")


if __name__ == "__main__":
    main()
