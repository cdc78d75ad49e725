"""Timers: CUDA graph replays or queued calls between device events, or a synchronised wall clock."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import cycle, islice
from typing import Any, Protocol

import torch
from torch.cuda import CUDAGraph

from .prepared import PreparedCall
from .rotation import Arguments, flush_l2, stay_in_l2
from .toolchain import shows_launches

Function = Callable[..., Any]
Reset = Callable[[], None] | None

# A replay costs a few µs besides its calls, which this length makes negligible.
_REPLAY_SECONDS = 1.1e-3
_REPLAY_OVERHEAD = 2.5e-6
_SHORTEST_CALL = 1e-6
# Beyond this, overlapped launches slow down with the graph's length: 0.85 µs each at 256, 0.95 µs at 1024.
_MOST_CALLS = 256
_HEAD_START_CYCLES = 300_000
_TURNS = 4
_TURN_SECONDS = 1.6e-3
_SAMPLES_PER_TURN = 3
_HOST_SAMPLES = 9
_HEAVY_HOST_SAMPLES = 3
_MOST_HOST_CALLS = 10
# Above any card's clock, so that a spin lasts at least as long as meant.
_CYCLES_A_SECOND = 3e9

# Longer calls can take a card to its power limit within 25 ms. How far it then slows depends on its silicon, its heat
# and what ran before, and so does not repeat.
HEAVY_SECONDS = 50e-6
_REST_MULTIPLE = 2


class CaptureFailed(Exception):
    """A capture broke off, which leaves PyTorch's allocator and generators unfit for more work in this process."""


class Timer(Protocol):
    def turn(self) -> list[float]:
        """Take a few samples, in seconds a call."""


def synchronize(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


@cache
def _side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


@contextmanager
def capturable_stream(device: torch.device) -> Iterator[None]:
    """Leave the default stream, which cannot be captured. Autograd needs the forward pass on the same stream too."""
    if device.type != "cuda":
        yield
        return
    torch.cuda.synchronize()
    with torch.cuda.stream(_side_stream()):
        yield
        torch.cuda.synchronize()


def capture(function: Function, calls: Sequence[Arguments]) -> tuple[CUDAGraph, Any]:
    """Return a graph of the calls, and the last one's result. Call this inside `capturable_stream`."""
    # torch.cuda.graph would also collect garbage and empty the cache, which takes longer than the measuring.
    graph = CUDAGraph(keep_graph=True) if shows_launches() else CUDAGraph()
    # The collector could free an older graph meanwhile, which breaks the capture.
    gc.disable()
    try:
        graph.capture_begin()
        # Each result is dropped before the next call, so that outputs share their memory and only inputs rotate.
        for arguments in calls[:-1]:
            function(*arguments)
        result = function(*calls[-1])
        graph.capture_end()
    except Exception as error:
        raise CaptureFailed(f'{error} (a call that waits for the card needs clock="wall")') from error
    finally:
        gc.enable()
    return graph, result


def waits_for_card(call: PreparedCall) -> bool:
    """Say whether the call synchronises, and so cannot be captured."""
    call.refill()
    torch.cuda.set_sync_debug_mode("error")
    try:
        call.function(*call.arguments)
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


def _replay_seconds(graph: CUDAGraph, replays: int, lead_in: Sequence[CUDAGraph]) -> list[float]:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
    # The card spins while the host queues the rest, so that it never waits between two events.
    torch.cuda._sleep(_HEAD_START_CYCLES)
    for untimed in lead_in:
        untimed.replay()
    events[0].record()
    for event in events[1:]:
        graph.replay()
        event.record()
    events[-1].synchronize()
    return [events[i].elapsed_time(events[i + 1]) * 1e-3 for i in range(replays)]


def _rest_if_heavy(replays: Sequence[float], calls: int) -> list[float]:
    """Return the seconds a call."""
    if min(replays) / calls > HEAVY_SECONDS:
        time.sleep(_REST_MULTIPLE * sum(replays))
    return [seconds / calls for seconds in replays]


class ReplayTimer:
    """Times the device's work alone, by replaying a graph. The function must have run once already."""

    single_call: CUDAGraph
    graph: CUDAGraph
    result: Any
    """What the graph's last call returned."""

    def replay(self) -> None:
        self.graph.replay()

    def get_ready(self) -> None:
        """Leave the inputs and the caches as a timed replay finds them."""
        self.graph.replay()


class GraphTimer(ReplayTimer):
    """Replays many calls at a time, back to back."""

    def __init__(self, function: Function, copies: Sequence[Arguments]) -> None:
        self.single_call, _ = capture(function, copies[-1:])
        # The first replay also uploads the graph.
        self.single_call.replay()
        estimate = max(_replay_seconds(self.single_call, 1, [])[0] - _REPLAY_OVERHEAD, _SHORTEST_CALL)
        # A power of two, so that noise in the estimate seldom changes the graph.
        self._calls = min(2 ** max(0, math.ceil(math.log2(_REPLAY_SECONDS / estimate))), _MOST_CALLS)
        resident = stay_in_l2(copies)
        if not resident:
            self._calls = len(copies) * max(1, round(self._calls / len(copies)))
        self.graph, self.result = capture(function, list(islice(cycle(copies), self._calls)))
        self.replay()

        replays_in_a_turn = _TURN_SECONDS / (estimate * self._calls)
        self._samples = max(1, min(_SAMPLES_PER_TURN, round(replays_in_a_turn)))
        # Other timers run between two turns. A graph of the shortest kernels then takes five replays to get back to its
        # pace, where for longer ones a single call puts back all that the caches would hold.
        self._lead_in = [self.graph] * max(int(replays_in_a_turn), resident)
        if not self._lead_in and estimate < _TURN_SECONDS:
            self._lead_in = [self.single_call]

    def turn(self) -> list[float]:
        return _rest_if_heavy(_replay_seconds(self.graph, self._samples, self._lead_in), self._calls)


class ResetTimer(ReplayTimer):
    """Replays one call on each copy, with an untimed reset before every replay."""

    def __init__(self, function: Function, copies: Sequence[Arguments], reset: Callable[[], None], cold: bool) -> None:
        self._reset = reset
        self._calls = len(copies)
        self._flush = cold and not stay_in_l2(copies)
        reset()
        self.single_call, _ = capture(function, copies[-1:])
        reset()
        self.graph, self.result = capture(function, copies)
        self.replay()
        self._samples = _SAMPLES_PER_TURN if self._sample() < _TURN_SECONDS else 1

    def replay(self) -> None:
        self._reset()
        self.graph.replay()

    def turn(self) -> list[float]:
        if self._samples > 1:
            # The other timers have pushed this one's code out of the caches.
            self.replay()
        return _rest_if_heavy([self._sample() for _ in range(self._samples)], self._calls)

    def get_ready(self) -> None:
        self._reset()
        if self._flush:
            flush_l2()

    def _sample(self) -> float:
        self.get_ready()
        return _replay_seconds(self.graph, 1, [])[0]


class QueuedTimer:
    """Times the device's work for eager calls on the default stream. The function must have run once already."""

    def __init__(self, function: Function, copies: Sequence[Arguments], reset: Reset) -> None:
        self._function, self._copies, self._reset = function, cycle(copies), reset
        # Taken with no spin ahead, which a function that waits for the card would count as its own time.
        first_calls = [_call_seconds(function, copies[-1], 1, reset)[0] for _ in range(_HOST_SAMPLES)]
        self._host_seconds = statistics.median(first_calls)
        self._calls = 1
        estimate = min(self._sample(), self._sample())
        self._calls = 1 if reset else min(math.ceil(_REPLAY_SECONDS / estimate), _MOST_HOST_CALLS)

    def turn(self) -> list[float]:
        # The first refills the caches.
        return _rest_if_heavy([self._sample() for _ in range(2)], self._calls)[1:]

    def _sample(self) -> float:
        if self._reset:
            self._reset()
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.default_stream()):
            # The card spins for twice as long as the host takes to queue the calls.
            torch.cuda._sleep(_HEAD_START_CYCLES + int(2 * self._calls * self._host_seconds * _CYCLES_A_SECOND))
            start.record()
            for arguments in islice(self._copies, self._calls):
                self._function(*arguments)
            end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e-3


class WallTimer:
    """Times eager calls, host and device together. The function must have run once already."""

    def __init__(self, function: Function, arguments: Arguments, device: torch.device, reset: Reset = None) -> None:
        self._call = lambda: function(*arguments)
        self._reset = reset
        self._device = device
        estimate = min(self._seconds(1), self._seconds(1))
        self._calls = math.ceil(_TURN_SECONDS / estimate)
        self._is_short = estimate < 10e-3

    def turn(self) -> list[float]:
        if not self._is_short:
            return [self._seconds(1)]
        # The other timers have pushed this one's code out of the CPU's caches.
        self._seconds(self._calls)
        return [self._seconds(self._calls) for _ in range(_SAMPLES_PER_TURN)]

    def _seconds(self, calls: int) -> float:
        if self._reset and calls > 1:
            return statistics.median(self._seconds(1) for _ in range(calls))
        if self._reset:
            self._reset()
        synchronize(self._device)
        start = time.perf_counter()
        for _ in range(calls):
            self._call()
        synchronize(self._device)
        return (time.perf_counter() - start) / calls


def timer_for(call: PreparedCall, clock: str, device: torch.device) -> Timer:
    if clock == "wall":
        return WallTimer(call.function, call.arguments, device, call.reset)
    if call.declared.default_stream:
        return QueuedTimer(call.declared.function, call.copies, call.reset)
    if call.reset:
        return ResetTimer(call.function, call.copies, call.reset, call.cold)
    return GraphTimer(call.function, call.copies)


def alternate(timers: Mapping[str, Timer], announce: Callable[[str], None] = lambda _: None) -> dict[str, list[float]]:
    """Sample the timers in turns, forwards then backwards, so that a drift in clocks or heat meets all alike."""
    samples: dict[str, list[float]] = {label: [] for label in timers}
    for turn in range(_TURNS):
        for label in list(timers)[:: -1 if turn % 2 else 1]:
            announce(label)
            samples[label] += timers[label].turn()
    return samples


def median_seconds(timer: Timer) -> float:
    return statistics.median(alternate({"only": timer})["only"])


def _call_seconds(function: Function, arguments: Arguments, calls: int, reset: Reset) -> list[float]:
    """Wait for the device, and then time each of so many calls on the host without waiting again."""
    torch.cuda.synchronize()
    seconds = []
    for _ in range(calls):
        if reset:
            reset()
        start = time.perf_counter()
        function(*arguments)
        seconds.append(time.perf_counter() - start)
    return seconds


def host_seconds(function: Function, arguments: Arguments, device_seconds: float, reset: Reset = None) -> list[float]:
    """Sample how long an eager call keeps the host. A sample is the shortest call of a burst.

    A host that has waited long for the card takes up to ten times as long over its next call, and some calls more to
    recover. Late in a burst, a full launch queue can hold it back.
    """
    bursts = _HEAVY_HOST_SAMPLES if device_seconds > _REPLAY_SECONDS else _HOST_SAMPLES
    samples = [min(_call_seconds(function, arguments, _MOST_HOST_CALLS, reset)) for _ in range(bursts)]
    torch.cuda.synchronize()
    return samples
