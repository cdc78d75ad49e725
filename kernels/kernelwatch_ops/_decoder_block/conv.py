"""Submanifold convolution: a dense convolution, evaluated only at the voxels that exist."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from .._runtime.checks import FLOATS, check_choice, check_tensor
from .._runtime.replay import replayed
from . import dispatch
from .neighbors import NeighborMap, Triple
from .operands import autocast, needs_gradient, with_dense_rows

_ALGORITHMS = ("auto", "implicit", "masked")


def submanifold_conv3d(
    feats: torch.Tensor,
    neighbors: NeighborMap,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    *,
    algorithm: str = "auto",
) -> torch.Tensor:
    """Cross-correlate over each voxel's neighbours, in fp32, and return `[voxels, out_channels]`.

    Args:
        feats: `[voxels, channels]` in fp16, bf16 or fp32, in the order of the map's coordinates.
        neighbors: From `neighbor_map`.
        weight: `[out_channels, Kx, Ky, Kz, channels]`, of the same type.
        bias: `[out_channels]`, of the same type.
        algorithm: "implicit" visits every tap. "masked" sorts the voxels, once for each map, and skips the taps that
            a whole tile lacks; it takes up to 31 taps. "auto" chooses by the number of voxels.
    """
    check_neighbors(neighbors)
    check_choice("algorithm", algorithm, _ALGORITHMS)
    table, voxels = neighbors._table, neighbors._voxels
    height = dispatch.masked_height(algorithm, table, voxels, weight)
    tiles = neighbors._sorted_tiles(height) if height else ()
    return _checked_convolution(feats, weight, bias, table, voxels, neighbors._kernel_size, *tiles)


@replayed
def _checked_convolution(
    feats: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    table: torch.Tensor,
    voxels: int,
    kernel_size: Triple,
    *tiles: torch.Tensor,
) -> torch.Tensor:
    """The map comes as its tensors, so that a new map of the same size makes no new kind of call."""
    feats, weight, bias = autocast(feats), autocast(weight), autocast(bias)
    check_tensor("feats", feats, (voxels, "channels"), FLOATS, table.device)
    dtypes, device = (feats.dtype,), feats.device
    check_tensor("weight", weight, ("out_channels", *kernel_size, feats.shape[1]), dtypes, device)
    if weight.numel() == 0:
        raise ValueError(f"weight must have at least one channel in and out, and has shape {list(weight.shape)}")
    if bias is not None:
        check_tensor("bias", bias, (weight.shape[0],), dtypes, device)
        bias = bias.contiguous()
    feats, weight = with_dense_rows(feats), weight.contiguous()
    if needs_gradient(feats, weight, bias):
        out: torch.Tensor = _Convolution.apply(feats, weight, bias, table, *tiles)
        return out
    return _convolved(feats, weight, bias, table, *tiles, transposed=False)


def check_neighbors(neighbors: NeighborMap) -> None:
    if not isinstance(neighbors, NeighborMap):
        raise TypeError(f"neighbors must be the NeighborMap that neighbor_map returns, not {type(neighbors).__name__}")


def _convolved(
    feats: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    table: torch.Tensor,
    *tiles: torch.Tensor,
    transposed: bool,
) -> torch.Tensor:
    out = feats.new_empty(feats.shape[0], weight.shape[-1 if transposed else 0])
    dispatch.convolve(feats, weight, bias, table, list(tiles), transposed, out)
    return out


# A call that needs gradients is not replayed as a whole, but each of its passes is.
_replayed_pass = replayed(_convolved)


@replayed
def _parameter_gradients(feats: torch.Tensor, d_out: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    flat = feats.new_empty(d_out.shape[1] * (table.shape[0] * feats.shape[1] + 1))
    dispatch.conv_parameter_gradients(feats, d_out, table, flat)
    return flat


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        feats: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        table: torch.Tensor,
        *tiles: torch.Tensor,
    ) -> torch.Tensor:
        ctx.save_for_backward(feats, weight)
        # Not saved like the others: a map that was built in inference mode may serve for training too.
        ctx.table, ctx.tiles = table, tiles
        return _replayed_pass(feats, weight, bias, table, *tiles, transposed=False)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        feats, weight = ctx.saved_tensors
        d_out = with_dense_rows(d_out)
        d_feats = d_weight = d_bias = None
        wants_feats, wants_weight, wants_bias = ctx.needs_input_grad[:3]
        if wants_feats:
            # The map is symmetric, so this is the same gather with the taps reversed, and needs no scatter.
            d_feats = _replayed_pass(d_out, weight, None, ctx.table, *ctx.tiles, transposed=True)
        if wants_weight:
            flat = _parameter_gradients(feats, d_out, ctx.table)
            d_weight = flat[: weight.numel()].view(weight.shape)
            d_bias = flat[weight.numel() :] if wants_bias else None
        elif wants_bias:
            d_bias = d_out.sum(0)
        return d_feats, d_weight, d_bias, None, *(None for _ in ctx.tiles)
