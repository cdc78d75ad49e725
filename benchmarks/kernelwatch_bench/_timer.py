"""Timers: CUDA graph replays between device events, or a synchronised wall clock."""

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

Function = Callable[..., Any]
Arguments = Sequence[torch.Tensor]

_L2_MULTIPLE = 2.5
_MOST_COPIES = 256
# A replay costs a few µs besides its calls, which this length makes negligible.
_REPLAY_SECONDS = 1e-3
_REPLAY_OVERHEAD = 4e-6
# Beyond this, overlapped launches slow down with the graph's length: 0.85 µs each at 256, 0.95 µs at 1024.
_MOST_CALLS = 256
_TURNS = 5
_SAMPLES_PER_TURN = 3
_HOST_SAMPLES = 9


class CaptureFailed(Exception):
    """A capture broke off, which leaves PyTorch's allocator and generators unfit for more work in this process."""


class Timer(Protocol):
    def turn(self) -> list[float]:
        """Take a few samples, in seconds a call."""


def synchronize(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def copies_of(rotated: Arguments, *, cold: bool) -> list[Arguments]:
    """Copy the main inputs: once, or often enough that each has left the L2 before it comes round again."""
    count = 1
    if cold and (size := sum(tensor.nbytes for tensor in rotated)):
        l2 = torch.cuda.get_device_properties(rotated[0].device).L2_cache_size
        count = min(math.ceil(_L2_MULTIPLE * l2 / size), _MOST_COPIES)
    return [[tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in rotated] for _ in range(count)]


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


def capture(function: Function, calls: Sequence[Arguments]) -> tuple[torch.cuda.CUDAGraph, Any]:
    """Return a graph of the calls, and the last one's result. Call this inside `capturable_stream`."""
    # torch.cuda.graph would also collect garbage and empty the cache, which takes longer than the measuring.
    graph = torch.cuda.CUDAGraph(keep_graph=True)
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


def waits_for_card(function: Function, arguments: Arguments) -> bool:
    """Say whether the call synchronises, and so cannot be captured."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        function(*arguments)
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


def _replay_seconds(graph: torch.cuda.CUDAGraph, replays: int) -> list[float]:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(replays + 1)]
    # An untimed replay keeps the card busy while the host queues the rest, and restores this graph's L2 state.
    graph.replay()
    events[0].record()
    for event in events[1:]:
        graph.replay()
        event.record()
    events[-1].synchronize()
    return [events[i].elapsed_time(events[i + 1]) * 1e-3 for i in range(replays)]


class GraphTimer:
    """Times the device's work alone, by replaying a graph of many calls. The function must have run once already."""

    def __init__(self, function: Function, copies: Sequence[Arguments]) -> None:
        self.single_call, _ = capture(function, copies[:1])
        estimate = min(_replay_seconds(self.single_call, 2))
        wanted = min(_REPLAY_SECONDS / max(estimate - _REPLAY_OVERHEAD, 1e-9), _MOST_CALLS)
        self._calls = len(copies) * math.ceil(wanted / len(copies))
        self._samples = _SAMPLES_PER_TURN if estimate * self._calls < 3 * _REPLAY_SECONDS else 1
        self.graph, self.result = capture(function, list(islice(cycle(copies), self._calls)))

    def turn(self) -> list[float]:
        return [seconds / self._calls for seconds in _replay_seconds(self.graph, self._samples)]


class WallTimer:
    """Times eager calls, host and device together. The function must have run once already."""

    def __init__(self, function: Function, arguments: Arguments, device: torch.device) -> None:
        self._call = lambda: function(*arguments)
        self._device = device
        estimate = min(self._seconds(1), self._seconds(1))
        self._calls = math.ceil(2 * _REPLAY_SECONDS / estimate)
        self._samples = _SAMPLES_PER_TURN if estimate < 10 * _REPLAY_SECONDS else 1

    def turn(self) -> list[float]:
        return [self._seconds(self._calls) for _ in range(self._samples)]

    def _seconds(self, calls: int) -> float:
        synchronize(self._device)
        start = time.perf_counter()
        for _ in range(calls):
            self._call()
        synchronize(self._device)
        return (time.perf_counter() - start) / calls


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


def host_seconds(function: Function, arguments: Arguments, device_seconds: float) -> list[float]:
    """Sample how long an eager call keeps the host, without waiting for the device."""
    # Few enough calls that the launch queue never fills and holds the host back.
    calls = max(1, min(10, int(_REPLAY_SECONDS / device_seconds)))
    samples = []
    for _ in range(_HOST_SAMPLES):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            function(*arguments)
        samples.append((time.perf_counter() - start) / calls)
    torch.cuda.synchronize()
    return samples
