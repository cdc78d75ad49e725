"""What every path of the GEMV is given."""

from typing import NamedTuple

import torch


class Problem(NamedTuple):
    """One call's checked arguments, none of them empty. The tensors are in the order in which the kernels take them."""

    x: torch.Tensor
    x_scales: torch.Tensor | None
    weights: torch.Tensor
    weight_scales: torch.Tensor
    alpha: torch.Tensor
    expert_idx: torch.Tensor
    out: torch.Tensor
    quantize: bool
    """Round bf16 activations to NVFP4 on the way."""
