"""Note what one call allocates and launches, in terms that hold for any later call of its kind."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

_aten = torch.ops.aten
_EMPTY = (_aten.empty, _aten.empty_like, _aten.empty_strided, _aten.new_empty)
_ZEROS = (_aten.zeros, _aten.new_zeros)


class Source(NamedTuple):
    """Where a replay gets some memory: `make()`, or `make(argument)`, or without a `make` the argument itself."""

    argument: int | None
    make: Callable[..., torch.Tensor] | None


class Launch(NamedTuple):
    """A launch as `launch` made it, with the tensors that it was given."""

    binary: Any
    grid: tuple[int, int, int]
    device: object
    tensors: tuple[Any, ...]
    rest: tuple[object, ...]


class Recorder(TorchDispatchMode):
    """Watches one call. It sees every PyTorch operator, so a call that computes with one is never replayed."""

    def __init__(self, arguments: Sequence[object]) -> None:
        super().__init__()
        self.complete = True
        """Whether the notes hold all that the call did."""
        self.launches: list[Launch] = []
        self.sources: list[tuple[Source, torch.Tensor]] = []
        self._arguments = arguments
        # By id, with the tensor kept so that no other takes its id.
        self._origins: dict[int, tuple[int, torch.Tensor]] = {}
        for position, argument in enumerate(arguments):
            if isinstance(argument, torch.Tensor):
                self._add(argument, Source(position, None))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is recorded under torch.compile, and importing it takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.is_view:
            for view in result if isinstance(result, list | tuple) else [result]:
                # Some, such as reshape, may copy instead.
                if id(args[0]) in self._origins and _storage(view) == _storage(args[0]):
                    self._origins.setdefault(id(view), (self._origins[id(args[0])][0], view))
                else:
                    self.complete = False
        elif func.overloadpacket in _EMPTY + _ZEROS and result.is_contiguous():
            # The new_ methods are the quickest to call, having no type or device to parse, and sizes parse faster
            # one by one than as a tuple.
            model = result.new_empty(0)
            make = model.new_empty if func.overloadpacket in _EMPTY else model.new_zeros
            self._add(result, Source(None, partial(make, *(result.shape or [()]))))
        elif func.overloadpacket is _aten.new_full:
            self._add(result, Source(None, partial(result.new_empty(0).new_full, result.shape, args[2])))
        else:
            self.complete = False
        return result

    def launched(
        self,
        direct: tuple[Any, Sequence[object]] | None,
        grid: tuple[int, int, int],
        tensors: tuple[Any, ...],
        scalars: tuple[object, ...],
    ) -> None:
        """Note a launch. `direct` is its binary and constants, or None if only Triton can make it."""
        from triton.runtime import driver

        if direct is None:
            self.complete = False
        else:
            binary, constants = direct
            device = driver.active.get_current_device()
            self.launches.append(Launch(binary, grid, device, tensors, (*scalars, *constants)))

    def borrowed(self, tensor: torch.Tensor, lender: object, borrow: Callable[[Any], torch.Tensor]) -> None:
        """Note that `borrow(lender)` gave the tensor, where the lender is one of the call's arguments."""
        for position, argument in enumerate(self._arguments):
            if argument is lender:
                return self._add(tensor, Source(position, borrow))
        self.complete = False
        return None

    def place(self, tensor: torch.Tensor) -> tuple[int, int] | None:
        """Return which source the tensor views and at how many bytes from its start, or None if it views none."""
        if id(tensor) not in self._origins:
            return None
        index, _ = self._origins[id(tensor)]
        return index, _start(tensor) - _start(self.sources[index][1])

    def is_whole(self, value: object) -> bool:
        """Say whether the value is a tensor that its source could stand in for."""
        if not isinstance(value, torch.Tensor) or not (place := self.place(value)):
            return False
        _, source = self.sources[place[0]]
        return (0, source.dtype, source.shape, source.stride()) == (place[1], value.dtype, value.shape, value.stride())

    def _add(self, tensor: torch.Tensor, source: Source) -> None:
        self._origins[id(tensor)] = len(self.sources), tensor
        self.sources.append((source, tensor))


def _start(tensor: torch.Tensor) -> int:
    return int(tensor.storage_offset()) * tensor.itemsize


def _storage(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


RECORDER: ContextVar[Recorder | None] = ContextVar("recorder", default=None)
"""The recorder of the call that is under way, if it has one."""
