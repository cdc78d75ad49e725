"""What this family's Triton launchers and kernels share."""

import torch
import triton
import triton.language as tl

from .._device import card_of


# Triton's own two take microseconds on the host, since they are wrapped for use in kernels.
def cdiv(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


def next_power_of_2(value: int) -> int:
    return 1 << (value - 1).bit_length()


def overlaps_launches(device: torch.device) -> bool:
    """Say whether the card has programmatic dependent launch, which starts a kernel as the one before it ends."""
    return card_of(device).capability >= 90


def launch_options(device: torch.device) -> dict[str, bool]:
    """Return the keywords for launching a kernel that starts with `await_earlier_kernels`."""
    return {"OVERLAP": True, "launch_pdl": True} if overlaps_launches(device) else {"OVERLAP": False}


def dot_precision(tensor: torch.Tensor) -> str:
    """Multiply fp32 in full, unless the user has allowed TF32 for PyTorch's own products."""
    allowed = tensor.dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32"
    return "tf32" if allowed and card_of(tensor.device).capability >= 80 else "ieee"


@triton.jit
def await_earlier_kernels(OVERLAP: tl.constexpr) -> None:
    """Must come before a kernel's first access to global memory.

    No kernel here releases the next one early: its programs would double up on multiprocessors that are still busy.
    """
    if OVERLAP:
        tl.extra.cuda.gdc_wait()
