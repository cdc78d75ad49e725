"""Compile what the launchers would launch, for a card that is not here.

As a script it does so for the suite's small cases: `python tests/ops/offline.py FAMILY TARGET...`
Triton's interpreter must be off, so tests run it as a process of its own.
"""

import json
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

import kernelwatch_ops
from kernelwatch_bench import Ops
from kernelwatch_ops._runtime import device as _device

TARGETS = {
    "sm_80": (GPUTarget("cuda", 80, 32), _device.Card(80, 108, 163 * 1024)),
    "sm_90": (GPUTarget("cuda", 90, 32), _device.Card(90, 132, 227 * 1024)),
    "sm_100": (GPUTarget("cuda", 100, 32), _device.Card(100, 148, 227 * 1024)),
    "gfx942": (GPUTarget("hip", "gfx942", 64), _device.Card(0, 304, 64 * 1024)),
}


@contextmanager
def posing_as(target_name):
    """Make CPU tensors take the Triton path, and Triton and the launchers see this card. Yield its description."""
    target, card = TARGETS[target_name]
    # Triton keeps compiled kernels by device, so each target poses as a device of its own.
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: target,
            get_current_device=lambda: target_name,
            # Not the default stream, which a launch that ignored the current one would get right too.
            get_current_stream=lambda device: 7,
        )
    )
    _device.card_of.cache_clear()
    with (
        mock.patch.object(_device, "TRITON_DEVICE_TYPES", {"cpu"}),
        mock.patch.object(_device, "_query_card", return_value=card),
    ):
        yield card
    _device.card_of.cache_clear()


@contextmanager
def compiling_for(target_name):
    """Turn launches on CPU tensors into compilations, and yield the list that collects the compiled kernels."""
    kernels = []
    launch = JITFunction.run

    def compile_only(function, *args, grid, warmup, **kwargs):
        kernel = launch(function, *args, grid=grid, warmup=True, **kwargs)
        assert kernel.metadata.shared <= card.shared_memory, f"{kernel.name} needs {kernel.metadata.shared} bytes"
        kernels.append(kernel)
        return kernel

    with posing_as(target_name) as card, mock.patch.object(JITFunction, "run", compile_only):
        yield kernels


def machine_code(kernel):
    """Triton's own listing ends after 64 kB on some releases."""
    cubin = kernel.metadata_group[f"{kernel.name}.cubin"]
    return subprocess.check_output([triton.knobs.nvidia.nvdisasm.path, "--print-code", cubin], text=True)


def compile_small_cases(family, target_name):
    """Return the names of the kernels that were compiled."""
    ops = Ops(Path(kernelwatch_ops.__file__).parent)
    with compiling_for(target_name) as kernels:
        for case in family._cases.values():
            if case.small:
                call = family._implementations["kernel"].prepare(ops, case, family._inputs(case, torch.device("cpu")))
                call.function(*call.rotated)
    return sorted({kernel.name for kernel in kernels if kernel.kernel})


if __name__ == "__main__":
    declared = import_module(f"suite.{sys.argv[1]}").family
    print(json.dumps({name: compile_small_cases(declared, name) for name in sys.argv[2:]}))
