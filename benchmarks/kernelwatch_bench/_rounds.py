"""A round: many cases through one process."""

from collections.abc import Iterator, Sequence

from ._evidence import Line
from ._record import KERNEL, Hardware, Record, Request
from ._worker import Worker, rehearse

# A baseline this much behind the fastest will not overtake it in another process.
_OUT_OF_THE_RACE = 1.1


def measure_round(worker: Worker, requests: Sequence[Request], hardware: Hardware) -> Iterator[tuple[Request, Record]]:
    """Measure the cases in order, then end the process, so that the next round is an observation of its own."""
    rehearsed: set[str] = set()
    try:
        for index, request in enumerate(requests):
            record = worker.measure(request)
            yield request, record
            if record.get("cold_cache") and request.family not in rehearsed:
                # One case had to compile, so its family's others probably must too.
                rehearsed.add(request.family)
                rest = [later for later in requests[index + 1 :] if later.family == request.family]
                rehearse(rest, hardware.cores, worker.timeout, worker.environment)
    finally:
        worker.stop()


def left_out(line: Line, *, first_round: bool) -> list[str]:
    """Name the implementations that a case's next round does without, given its evidence so far.

    What has failed once stays failed, and a hang would cost its whole time limit again. By a card's own clock, one
    round is also enough for whatever no speedup is taken from: variants, floors and the slower baselines.
    """
    outcomes = line.get("implementations", {})
    failed = [label for label, outcome in outcomes.items() if outcome["status"] == "failed"]
    if first_round or line.get("clock") == "wall":
        return failed
    times = {label: min(outcome["rounds"]) for label, outcome in outcomes.items() if "rounds" in outcome}
    baselines = {label: seconds for label, seconds in times.items() if label.startswith("baseline:")}
    close = {label for label in baselines if baselines[label] <= _OUT_OF_THE_RACE * min(baselines.values())}
    return failed + [label for label in times if label.partition(":")[0] not in (KERNEL, "peer") and label not in close]
