"""Measure one round of one case in this process: gate every implementation, time those that pass, and gate again."""

import gc
import statistics
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, cast

import torch

from .._declare.cases import find_case
from .._declare.family import EightBitWork, Implementation, Work
from .._declare.package import Ops, is_unbuilt
from .._declare.suite import load_family
from .._records.messages import KERNEL, Outcome, Record, Request
from . import autotuning, card, hardware, timer
from .gate import Gate, allocations
from .launches import launch_evidence, triton_watch
from .memory import peak_bytes
from .prepared import PreparedCall
from .reasons import Wrong, reason_of
from .rotation import Spares
from .toolchain import pin_triton, shows_launches

Announce = Callable[[str | None], None]

# One kernel's pick can change what the next is asked to do.
_MOST_SEARCHES = 2
_MOST_WARNINGS = 2


def measure_case(request: Request, announce: Announce = lambda _: None) -> Record:
    """`announce` hears whose code is about to run, so that a crash or a hang can be pinned on it."""
    device = hardware.best_device()
    if device.type != "cuda" or not shows_launches():
        return _tuned_trial(request, device, announce)
    pin_triton()
    watch = triton_watch()
    compilations = watch.compilations
    record = _tuned_trial(request, device, announce)
    record["cold_cache"] = watch.compilations > compilations
    if record["cold_cache"] and not request.timed:
        # Rehearsals share out this work, for which the process that times would wait half a second a case.
        watch.disassemble_ahead()
    return record


def _tuned_trial(request: Request, device: torch.device, announce: Announce) -> Record:
    """Start again after a search for picks, so that a first measurement is like every later one."""
    tuning = autotuning.tuning_for(request.family, request.case, request.picks, hardware.compilers())
    searches = _MOST_SEARCHES if request.timed else 0
    while True:
        with timer.capturable_stream(device), _fresh_memory(device):
            record = _Trial(request, device, announce, tuning).run(may_search=searches > 0)
        if record:
            return record
        searches -= 1


@contextmanager
def _fresh_memory(device: torch.device) -> Iterator[None]:
    """Give back the card's memory afterwards: where a case's tensors lie should not depend on the case before it."""
    if device.type != "cuda":
        yield
        return
    held = torch.cuda.memory_allocated()
    yield
    # Searching every object takes as long as timing a case, so it is kept for when the young ones were not enough.
    for generation in (1, 2):
        if torch.cuda.memory_allocated() > held:
            gc.collect(generation)
    torch.cuda.empty_cache()


@cache
def ops_of(folder: Path, tag: str) -> Ops:
    return Ops(folder, f"{folder.name}_{tag}" if tag else None)


@dataclass
class _Entrant:
    """An implementation, at one version of the package."""

    label: str
    implementation: Implementation[Any]
    ops: Ops
    outcome: Outcome


class _Trial:
    def __init__(self, request: Request, device: torch.device, announce: Announce, tuning: autotuning.Tuning) -> None:
        self._request = request
        self._device = device
        self._announce = announce
        self._tuning = tuning
        # Pin the package first, in case the suite imports it.
        self._packages = {tag: ops_of(folder, tag) for tag, folder in request.packages.items()}
        announce(None)
        family = load_family(request.suite, request.family)
        assert family
        self._family = family
        self._case = find_case(self._family._cases, request.case)
        self._clock = (self._case.clock or self._family._clock) if device.type == "cuda" else "wall"
        self._gate = Gate(family, self._case, device)
        self._entrants: list[_Entrant] = []
        self._searched = False
        self._timers: dict[str, timer.Timer] = {}
        # Graphs hold addresses alone, so everything that they use is kept alive here.
        self._calls: dict[str, PreparedCall] = {}
        # Two versions of a kernel read the same addresses, since those alone can move a short call by several percent.
        self._spares: dict[str, Spares] = {}

    def run(self, *, may_search: bool) -> Record | None:
        """Return None if picks had to be searched for."""
        for entrant in self._enter():
            with self._blaming(entrant):
                self._admit(entrant, may_search)
        if self._searched:
            return None
        record: Record = {"implementations": {each.label: each.outcome for each in self._entrants}}
        if self._request.timed:
            self._time(record)
        self._announce(None)
        record.update(_work_fields(self._family._work(self._case, self._gate.inputs)))
        record["clock"] = self._clock
        self._check_on_fresh_inputs()
        return record

    def _enter(self) -> Iterator[_Entrant]:
        """Yield the kernels, then the rest, unless there proves to be no kernel to set them beside."""
        declared = sorted(self._family._implementations.values(), key=lambda each: each.role != KERNEL)
        for implementation in declared:
            if implementation.role not in self._request.roles:
                continue
            if implementation.role != KERNEL and self._kernel_is_unbuilt():
                return
            for tag, ops in list(self._packages.items())[: None if implementation.is_ours else 1]:
                label = f"{implementation.label}@{tag}" if tag and implementation.is_ours else implementation.label
                if label not in self._request.without:
                    self._entrants.append(_Entrant(label, implementation, ops, {"status": "measured"}))
                    yield self._entrants[-1]

    def _kernel_is_unbuilt(self) -> bool:
        kernels = [each for each in self._entrants if each.implementation.role == KERNEL]
        return sum(each.outcome["status"] == "skipped" for each in kernels) == len(self._packages)

    def _standing(self) -> list[_Entrant]:
        return [each for each in self._entrants if each.outcome["status"] == "measured"]

    @contextmanager
    def _blaming(self, entrant: _Entrant) -> Iterator[None]:
        """Put whatever goes wrong down to this entrant, and let nothing that it did reach the next."""
        self._announce(entrant.label)
        try:
            yield
            timer.synchronize(self._device)
        except timer.CaptureFailed:
            raise
        except Exception as error:
            # A fault on the card outlasts its kernel. Then this raises, and the worker is replaced.
            timer.synchronize(self._device)
            self._timers.pop(entrant.label, None)
            outcome = entrant.outcome
            for key in ("samples", "host_samples", "memory", "error"):
                cast(dict[str, object], outcome).pop(key, None)
            absent_peer = entrant.implementation.role == "peer" and isinstance(error, ModuleNotFoundError)
            if absent_peer or is_unbuilt(error):
                outcome.update({"status": "skipped", "reason": str(error) or "not built at this commit"})
            else:
                traceback.print_exc()
                outcome.update({"status": "failed", "reason": reason_of(error)})
            if isinstance(error, Wrong) and error.error is not None:
                outcome["error"] = error.error
        self._gate.restore()

    def _prepare(self, entrant: _Entrant, *, cold: bool) -> PreparedCall:
        implementation = entrant.implementation
        self._gate.reseed()
        autotuning.take_over()
        with allocations(ours=implementation.is_ours):
            call = implementation.prepare(entrant.ops, self._case, self._gate.inputs)
        if call is None:
            raise NotImplementedError("does not apply to this case")
        if implementation.is_ours and (call.expected is not None or call.tolerance):
            raise ValueError("only a rival may bring its own expected result or tolerance")
        if implementation.is_ours and call.default_stream:
            raise ValueError("only a rival may keep to the default stream: launch on PyTorch's current one")
        autotuning.take_over()
        return PreparedCall(call, self._spares.setdefault(implementation.label, {}), cold=cold)

    def _admit(self, entrant: _Entrant, may_search: bool) -> None:
        """Gate one implementation and, if it passes, give it a timer."""
        implementation, outcome = entrant.implementation, entrant.outcome
        with _noting_warnings(outcome if implementation.is_ours else {}):
            call = self._prepare(entrant, cold=self._clock == "cold" and self._request.timed)
            with self._tuning.first_call() as tuned, allocations(ours=implementation.is_ours):
                result = call.once()
        if tuned.undecided and may_search:
            self._search(entrant, call, tuned.undecided)
        if self._searched:
            return
        if tuned.picks:
            outcome["picks"] = list(tuned.picks.values())
        if implementation.role != "floor":
            error = self._gate.first_call(call, result, ours=implementation.is_ours)
            outcome.update({} if error is None else {"error": error})
        if implementation.is_ours and self._device.type == "cuda":
            self._gate.between_neighbours(call)
        self._calls[entrant.label] = call
        if not self._request.timed:
            return
        if implementation.role == KERNEL and (peak := peak_bytes(call, self._device)) is not None:
            outcome["memory"] = peak
        self._timers[entrant.label] = timer.timer_for(call, self._clock, self._device)

    def _search(self, entrant: _Entrant, call: PreparedCall, undecided: dict[str, list[str]]) -> None:
        def once() -> None:
            # Each candidate gets the time limit afresh.
            self._announce(entrant.label)
            call.once()

        autotuning.search(self._tuning, undecided, once, lambda: timer.timer_for(call, self._clock, self._device))
        self._searched = True

    def _time(self, record: Record) -> None:
        for label, samples in timer.alternate(self._timers, self._announce).items():
            record["implementations"][label]["samples"] = samples
        record["conditions"] = card.conditions(self._device)
        for step in (self._time_host, self._check_after_timing, self._describe_launches):
            for entrant in self._standing():
                with self._blaming(entrant):
                    step(entrant, self._calls[entrant.label])

    def _time_host(self, entrant: _Entrant, call: PreparedCall) -> None:
        if self._request.host_time and self._device.type == "cuda" and entrant.implementation.role == KERNEL:
            seconds = statistics.median(entrant.outcome["samples"])
            entrant.outcome["host_samples"] = timer.host_seconds(call.function, call.arguments, seconds, call.reset)

    def _check_after_timing(self, entrant: _Entrant, call: PreparedCall) -> None:
        if entrant.implementation.role != "floor":
            self._gate.after_timing(call, self._timers[entrant.label], ours=entrant.implementation.is_ours)

    def _describe_launches(self, entrant: _Entrant, call: PreparedCall) -> None:
        ours, replays = entrant.implementation.is_ours, self._timers[entrant.label]
        if self._device.type != "cuda":
            entrant.outcome["backend"] = "pytorch"
        elif not shows_launches():
            return
        elif isinstance(replays, timer.ReplayTimer):
            entrant.outcome.update(launch_evidence(replays.single_call, replays, detailed=ours))
        elif ours and not timer.waits_for_card(call):
            entrant.outcome.update(launch_evidence(timer.capture(call.function, [call.arguments])[0]))

    def _check_on_fresh_inputs(self) -> None:
        if not (ours := [each for each in self._standing() if each.implementation.is_ours]):
            return
        for held in (self._timers, self._calls, self._spares):
            held.clear()
        del self._gate
        self._gate = Gate(self._family, self._case, self._device, draw=1)
        for entrant in ours:
            with self._blaming(entrant):
                self._gate.fresh_values(self._prepare(entrant, cold=False))


@contextmanager
def _noting_warnings(outcome: Outcome) -> Iterator[None]:
    """Keep what a kernel warns of, such as having fallen back to a slower path."""
    with warnings.catch_warnings(record=True) as caught:
        # These warn once a process, of whichever kernel comes first.
        warnings.filterwarnings("ignore", module=r"(torch|triton)\b")
        yield
    texts = [reason_of(each.message) for each in caught if isinstance(each.message, UserWarning | RuntimeWarning)]
    if texts:
        outcome["warnings"] = list(dict.fromkeys(texts))[:_MOST_WARNINGS]


def _work_fields(work: Work) -> Record:
    fields: Record = {"flop_bits": 8} if isinstance(work, EightBitWork) else {}
    if work.bytes is not None:
        fields["bytes"] = int(work.bytes)
    if work.flops is not None:
        fields["flops"] = int(work.flops)
    return fields
