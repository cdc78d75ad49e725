from functools import cache
from unittest import mock

import pytest
import torch

from kernelwatch_bench._gate import PoisonedAllocations
from kernelwatch_ops import _device


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def triton_device(monkeypatch):
    """Where tensors take the Triton path: the GPU, or else the CPU under the interpreter."""
    if not _device.HAS_TRITON:
        pytest.skip("needs Triton")
    if torch.cuda.is_available():
        return torch.device("cuda", 0)
    monkeypatch.setattr(_device, "TRITON_DEVICE_TYPES", {"cpu"})
    patch_the_language_once_a_launch(monkeypatch)
    return torch.device("cpu")


def patch_the_language_once_a_launch(monkeypatch):
    """The interpreter repeats the same patches at every call of a helper, which is a quarter of its time."""
    from triton.runtime import interpreter

    launch = interpreter.GridExecutor.__call__

    def launch_and_remember(*args, **kwargs):
        with mock.patch.object(interpreter, "_patch_lang", cache(interpreter._patch_lang)):
            return launch(*args, **kwargs)

    monkeypatch.setattr(interpreter.GridExecutor, "__call__", launch_and_remember)


@pytest.fixture(params=["pytorch", "triton"])
def device(request):
    """Run the test on both paths, with fresh memory poisoned so that an unwritten element shows."""
    chosen = request.getfixturevalue("triton_device") if request.param == "triton" else torch.device("cpu")
    with PoisonedAllocations():
        yield chosen
