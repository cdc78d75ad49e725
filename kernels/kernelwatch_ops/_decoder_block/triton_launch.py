"""Launch with less host work than `kernel[grid](...)` does, which takes longer than most of these kernels run."""

from collections.abc import Hashable
from typing import Any

from .._device import card_of

_compiled: dict[Hashable, tuple[Any, list[Hashable]]] = {}


def launch(
    kernel: Any,
    grid: tuple[int, int, int],
    tensors: tuple[Any, ...],
    numbers: tuple[int | float, ...],
    strides: tuple[Hashable, ...] = (),
    **settings: Hashable,
) -> None:
    """Launch through Triton the first time, and after that go straight to the binary that it chose.

    Args:
        kernel: Takes the tensors, numbers, strides and constants, in that order. The last constant is OVERLAP, which
            says whether the launch may overlap the end of the kernel before it.
        grid: All three axes.
        tensors: All on the current device. Any but the first may be None.
        numbers: Floats, and 32-bit integers that the kernel lists in `do_not_specialize`.
        strides: Integers, or tuples of them, that Triton may specialise on.
        settings: Constants and launch options.
    """
    first = tensors[0]
    kinds = [None if tensor is None else (tensor.dtype, tensor.data_ptr() % 16) for tensor in tensors]
    key = (id(kernel), first.get_device(), strides, *kinds, *settings.values())
    if known := _compiled.get(key):
        binary, constants = known
        binary[grid](*tensors, *numbers, *strides, *constants)
        return
    settings["OVERLAP"] = card_of(first.device).capability >= 90
    if settings["OVERLAP"]:
        settings["launch_pdl"] = True
    binary = kernel[grid](*tensors, *numbers, *strides, **settings)
    # The interpreter has no binaries.
    if first.is_cuda:
        _compiled[key] = binary, [settings[name] for name in kernel.arg_names if name in settings]
