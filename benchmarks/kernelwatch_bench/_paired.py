"""Measure two versions of the package against each other, for `kernelwatch check` and `bisect`.

They run this module as a process and speak JSON lines with it. Each request gets any number of `{"item": ...}` lines,
then `{"done": true}` or `{"error": reason}`.
"""

import json
import re
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from ._record import KERNEL, Outcome, Record, Request, Role
from ._rounds import measure_round
from ._worker import Worker, WorkerLost

Message = dict[str, Any]

_FIXED_OPERATOR = re.compile(rb"""\b(custom_op|triton_op|Library)\(\s*["']""")


class _Session:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._hardware = worker.hardware()

    def hardware(self) -> Iterator[Message]:
        yield self._hardware._asdict()

    def cases(self, suite: str) -> Iterator[Message]:
        """Name the cases that this machine runs."""
        for family, outline in self._worker.families(Path(suite)).items():
            for case in outline["cases" if self._hardware.device == "cuda" else "small"]:
                yield {"family": family, "case": case}
        # Whatever importing one suite did must not reach the other's cases.
        self._worker.stop()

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
        or any(_FIXED_OPERATOR.search(source) or by_name.search(source) for source in sources)
        or any(by_name.search(path.read_bytes()) for path in suite.rglob("*.py"))
    )


def _item(sides: Mapping[str, tuple[Record, str]]) -> Message:
    item: Message = {"sides": {}, "baselines": {}, "clock": None}
    for side, (record, label) in sides.items():
        outcomes = record["implementations"]
        item["sides"][side] = _summary(outcomes[label])
        item["clock"] = record.get("clock", item["clock"])
        for name, outcome in outcomes.items():
            if name.startswith("baseline:") and "samples" in outcome:
                item["baselines"][name.partition(":")[2]] = statistics.median(outcome["samples"])
    return item


def _summary(outcome: Outcome) -> Message:
    summary: Message = dict(outcome)
    for key, measure in (("samples", "time"), ("host_samples", "host_time")):
        if samples := summary.pop(key, None):
            summary[measure] = statistics.median(samples)
    return summary


def _say(message: Message) -> None:
    print(json.dumps(message), flush=True)


def main() -> None:
    with Worker(timeout=float(sys.argv[1])) as worker:
        session = None
        for line in sys.stdin:
            request = json.loads(line)
            try:
                session = session or _Session(worker)
                for item in getattr(session, request.pop("task"))(**request):
                    _say({"item": item})
            except WorkerLost as error:
                _say({"error": str(error)})
            else:
                _say({"done": True})


if __name__ == "__main__":
    main()
