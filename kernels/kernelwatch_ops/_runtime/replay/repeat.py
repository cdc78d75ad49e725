"""Repeat a recorded call's allocations and launches on other tensors, with as little Python as possible."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from ..recorder import Launch, Recorder, Source

# Its place among a launcher's arguments, after the grid.
_STREAM = 3


def can_replay(recorder: Recorder, results: Sequence[object]) -> bool:
    launched = [_base(tensor) for launch in recorder.launches for tensor in launch.tensors if tensor is not None]
    known = all(map(recorder.place, launched)) and all(map(recorder.is_whole, results))
    return recorder.complete and bool(launched) and known


def _base(tensor: Any) -> Tensor:
    base: Tensor = tensor if isinstance(tensor, Tensor) else tensor.base
    return base


class Replay:
    """One kind of call as plain data. It holds no tensor of the call that it was recorded from.

    Memory is numbered as the arguments are, and then in the order of `_made`.
    """

    def __init__(self, recorder: Recorder, results: Sequence[Tensor], as_tuple: bool, arguments: int) -> None:
        from triton import knobs
        from triton.runtime import driver

        self._knobs, self._device = knobs.runtime, recorder.launches[0].device
        self._current_device, self._stream = driver.active.get_current_device, driver.active.get_current_stream
        self._made: list[Source] = []
        numbers: dict[int, int] = {}

        def locate(tensor: Tensor) -> tuple[int, int]:
            place = recorder.place(tensor)
            assert place
            index, offset = place
            source, _ = recorder.sources[index]
            if source.make is None:
                assert source.argument is not None
                return source.argument, offset
            if index not in numbers:
                numbers[index] = arguments + len(self._made)
                self._made.append(source)
            return numbers[index], offset

        self._launches = [_prepared(launch, locate) for launch in recorder.launches]
        self._results = [locate(result)[0] for result in results]
        self._as_tuple = as_tuple

    def applies(self) -> bool:
        """Another current device, and a profiler's hooks, are left to the full call."""
        entering, leaving = self._knobs.launch_enter_hook, self._knobs.launch_exit_hook
        hooked = getattr(entering, "calls", entering) or getattr(leaving, "calls", leaving)
        return not hooked and self._current_device() == self._device

    def run(self, memory: list[Any], addresses: list[int]) -> Any:
        memory = memory.copy()
        for argument, make in self._made:
            tensor = make() if argument is None else make(memory[argument])  # type: ignore[misc]
            memory.append(tensor)
            addresses.append(tensor.data_ptr())
        stream = self._stream(self._device)
        for launcher, template, places, descriptors in self._launches:
            arguments = template.copy()
            arguments[_STREAM] = stream
            # Given numbers, the launcher does not ask the driver about each pointer.
            for position, number, offset in places:
                arguments[position] = addresses[number] + offset
            for position in descriptors:
                arguments[position] = _moved(template[position], arguments[position])
            launcher(*arguments)
        return tuple([memory[number] for number in self._results]) if self._as_tuple else memory[self._results[0]]


def _prepared(launch: Launch, locate: Callable[[Tensor], tuple[int, int]]) -> tuple[Any, ...]:
    """Return the launcher, its arguments, and the positions among them of the addresses and of the TMA descriptors."""
    binary, grid, _, tensors, rest = launch
    # The last three are what a profiler's hooks would get, and the hooks.
    head = [*grid, None, binary.function, binary.packed_metadata, None, None, None]
    given = [(position, tensor) for position, tensor in enumerate(tensors, len(head)) if tensor is not None]
    places = [(position, *locate(_base(tensor))) for position, tensor in given]
    descriptors = {position: _moved(tensor, 0) for position, tensor in given if not isinstance(tensor, Tensor)}
    template = [*head, *(descriptors.get(len(head) + i) for i in range(len(tensors))), *rest]
    return binary.run, template, places, list(descriptors)


def _moved(descriptor: Any, address: int) -> Any:
    """Copy a TMA descriptor to another address, which is all that Triton's launcher asks of its tensor."""
    # `copy.copy` takes 2 µs more.
    moved = object.__new__(type(descriptor))
    moved.__dict__ = vars(descriptor) | {"base": SimpleNamespace(data_ptr=lambda: address)}
    return moved
