"""Layer normalisation of each voxel's channels."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable
from torch.nn import functional

from .._runtime.checks import FLOATS, check_tensor
from .._runtime.device import runs_triton
from .._runtime.replay import replayed
from . import dispatch
from .operands import needs_gradient, with_dense_rows

_MOST_CHANNELS = 16384


@replayed
def sparse_layer_norm(
    feats: torch.Tensor, weight: torch.Tensor | None = None, bias: torch.Tensor | None = None, eps: float = 1e-6
) -> torch.Tensor:
    """Normalise each voxel over its channels, in fp32, and round once to the type of `feats`.

    Args:
        feats: `[voxels, channels]` in fp16, bf16 or fp32, with up to 16,384 channels.
        weight: `[channels]`, in any of those types.
        bias: Likewise.
        eps: Added to the biased variance.
    """
    check_tensor("feats", feats, ("voxels", "channels"), FLOATS)
    channels = feats.shape[1]
    if not 1 <= channels <= _MOST_CHANNELS:
        raise ValueError(f"feats must have from 1 to {_MOST_CHANNELS} channels, not {channels}")
    if weight is not None:
        check_tensor("weight", weight, (channels,), FLOATS, feats.device)
        weight = weight.contiguous()
    if bias is not None:
        check_tensor("bias", bias, (channels,), FLOATS, feats.device)
        bias = bias.contiguous()
    if not runs_triton(feats):
        weight, bias = (None if tensor is None else tensor.float() for tensor in (weight, bias))
        return functional.layer_norm(feats.float(), (channels,), weight, bias, eps).to(feats.dtype)
    run = _LayerNorm.apply if needs_gradient(feats, weight, bias) else _normalized
    return run(with_dense_rows(feats), weight, bias, float(eps))


def _normalized(
    feats: torch.Tensor, weight: torch.Tensor | None, bias: torch.Tensor | None, eps: float
) -> torch.Tensor:
    out = feats.new_empty(feats.shape)
    dispatch.layer_norm(feats, weight, bias, eps, out)
    return out


# A call that needs gradients is not replayed as a whole, but its forward pass is.
_replayed_pass = replayed(_normalized)


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, feats: torch.Tensor, weight: torch.Tensor | None, bias: torch.Tensor | None, eps: float
    ) -> torch.Tensor:
        ctx.save_for_backward(feats, weight)
        ctx.eps = eps
        return _replayed_pass(feats, weight, bias, eps)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        feats, weight = ctx.saved_tensors
        d_feats = feats.new_empty(feats.shape)
        d_affine = feats.new_empty(2, feats.shape[1], dtype=torch.float32)
        dispatch.layer_norm_gradients(feats, weight, with_dense_rows(d_out), ctx.eps, d_feats, d_affine)
        _, wants_weight, wants_bias, _ = ctx.needs_input_grad
        # Autograd rounds these two to their parameters' types.
        return d_feats, d_affine[0] if wants_weight else None, d_affine[1] if wants_bias else None, None
