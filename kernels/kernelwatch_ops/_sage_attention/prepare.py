"""Smooth and quantise long K, and V if it is to be FP8, ahead of the attention kernel.

Each tensor is read twice: for its channels' statistics, then backwards, to start with what is still in the L2.
"""

import torch
import triton
import triton.language as tl

from .._device import Card
from . import steps
from .problem import KEY_TILE, Prepared, Problem, carve, padded

_MOST_SPLITS = tl.constexpr(32)
_TILE = tl.constexpr(KEY_TILE)
_SIZES = ["kv_heads", "keys", "splits"]


@triton.jit(do_not_specialize=_SIZES)
def _sage_statistics_kernel(
    x: tl.tensor,
    partials: tl.tensor,
    strides: tl.tuple,
    kv_heads: tl.tensor,
    keys: tl.tensor,
    splits: tl.tensor,
    DIM: tl.constexpr,
    BLOCK_DIM: tl.constexpr,
    PEAKS: tl.constexpr,
) -> None:
    """Write each channel's sum, or else its peak, over every `splits`-th tile of a head."""
    i_kv = tl.program_id(0) // splits
    head = steps.head_start(x, strides, i_kv // kv_heads, i_kv % kv_heads)
    o_dim = tl.arange(0, BLOCK_DIM)
    # A row for each thread, so that the loop needs no exchange between them.
    ROWS: tl.constexpr = 1024 // BLOCK_DIM
    running = tl.zeros((ROWS, BLOCK_DIM), tl.float32)
    for start in range(tl.program_id(0) % splits * _TILE, keys, splits * _TILE):
        for row in tl.static_range(0, _TILE, ROWS):
            rows = steps.load_rows(head, strides[2], start + row + tl.arange(0, ROWS), keys, o_dim, DIM).to(tl.float32)
            if PEAKS:
                running = tl.maximum(running, tl.abs(rows), propagate_nan=tl.PropagateNan.ALL)
            else:
                running += rows
    statistic = steps.value_peaks(running) if PEAKS else tl.sum(running, 0)
    tl.store(partials + tl.program_id(0).to(tl.int64) * BLOCK_DIM + o_dim, statistic)


@triton.jit(do_not_specialize=_SIZES)
def _sage_quantize_kernel(
    x: tl.tensor,
    partials: tl.tensor,
    rounded: tl.tensor,
    per_channel: tl.tensor,
    per_tile: tl.tensor | None,
    strides: tl.tuple,
    kv_heads: tl.tensor,
    keys: tl.tensor,
    splits: tl.tensor,
    DIM: tl.constexpr,
    BLOCK_DIM: tl.constexpr,
) -> None:
    """Round one tile: of K, with its mean and scale, or else of V, with its channels' scales."""
    tiles = tl.cdiv(keys, _TILE)
    i_program = tl.num_programs(0) - 1 - tl.program_id(0)
    i_kv, i_tile = i_program // tiles, i_program % tiles
    o_tile = tl.arange(0, _TILE)
    o_key = i_tile * _TILE + o_tile
    o_dim = tl.arange(0, BLOCK_DIM)
    head = steps.head_start(x, strides, i_kv // kv_heads, i_kv % kv_heads)
    tile = steps.load_rows(head, strides[2], o_key, keys, o_dim, DIM)
    partials += i_kv.to(tl.int64) * splits * BLOCK_DIM
    by_split = steps.load_rows(partials, BLOCK_DIM, tl.arange(0, _MOST_SPLITS), splits, o_dim, BLOCK_DIM)
    rounded += i_program.to(tl.int64) * (_TILE * BLOCK_DIM)
    per_channel += i_kv.to(tl.int64) * BLOCK_DIM + o_dim

    if per_tile is not None:
        mean = tl.sum(by_split, 0) / keys
        k_int8, scale = steps.quantize_keys(tile, mean, o_key < keys)
        tl.store(rounded + o_tile[:, None] * BLOCK_DIM + o_dim[None, :], k_int8)
        tl.store(per_tile + i_program, scale)
        tl.store(per_channel, mean, mask=i_tile == 0)
    else:
        peaks = steps.value_peaks(by_split)
        v_fp8 = steps.in_operand_order(steps.quantize_values(tile, peaks).T)
        tl.store(rounded + o_dim[:, None] * _TILE + o_tile[None, :], v_fp8)
        tl.store(per_channel, peaks / steps.FP8_MAX, mask=i_tile == 0)


def prepare(problem: Problem, memory: torch.Tensor, card: Card) -> Prepared:
    partials, prepared = carve(memory, problem)
    if prepared.v_fp8 is not None:
        _quantize(problem.v, partials, prepared.v_fp8, prepared.v_scales, None, card)
    _quantize(problem.k, partials, prepared.k_int8, prepared.k_means, prepared.k_scales, card)
    return prepared


def _quantize(
    x: torch.Tensor,
    partials: torch.Tensor,
    rounded: torch.Tensor,
    per_channel: torch.Tensor,
    per_tile: torch.Tensor | None,
    card: Card,
) -> None:
    batch, kv_heads, keys, dim = x.shape
    heads, tiles = batch * kv_heads, triton.cdiv(keys, KEY_TILE)
    splits = min(triton.cdiv(16 * card.multiprocessors, heads), tiles, _MOST_SPLITS.value)
    sizes = (x.stride()[:3], kv_heads, keys, splits, dim, padded(dim))
    _sage_statistics_kernel[(heads * splits,)](x, partials, *sizes, PEAKS=per_tile is None, num_warps=4)
    _sage_quantize_kernel[(heads * tiles,)](x, partials, rounded, per_channel, per_tile, *sizes, num_warps=4)
