"""Smooth and quantise long K, and V if it is to be FP8, ahead of the attention kernel."""

import torch
import triton
import triton.language as tl

from .._device import Card
from . import steps
from .problem import KEY_TILE, Prepared, Problem, carve, padded

_MOST_SPLITS = 32


@triton.jit
def _sage_statistics_kernel(
    k: tl.tensor,
    v: tl.tensor | None,
    partials: tl.tensor,
    k_strides: tl.tuple,
    v_strides: tl.tuple,
    keys: tl.tensor,
    keys_per_split: tl.tensor,
    KV_HEADS: tl.constexpr,
    DIM: tl.constexpr,
    SPLITS: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_DIM: tl.constexpr,
) -> None:
    """Write each channel's sum of K and peak of V over one split of a head's keys."""
    i_kv = tl.program_id(0) // SPLITS
    first = tl.program_id(0) % SPLITS * keys_per_split
    o_dim = tl.arange(0, BLOCK_DIM)
    k = steps.head_start(k, k_strides, i_kv // KV_HEADS, i_kv % KV_HEADS)
    if v is not None:
        v = steps.head_start(v, v_strides, i_kv // KV_HEADS, i_kv % KV_HEADS)
    sums = tl.zeros((BLOCK_K, BLOCK_DIM), tl.float32)
    peaks = tl.zeros((BLOCK_K, BLOCK_DIM), tl.float32)
    for start in range(first, first + keys_per_split, BLOCK_K):
        o_key = start + tl.arange(0, BLOCK_K)
        sums += steps.load_rows(k, k_strides[2], o_key, keys, o_dim, DIM).to(tl.float32)
        if v is not None:
            magnitudes = tl.abs(steps.load_rows(v, v_strides[2], o_key, keys, o_dim, DIM).to(tl.float32))
            peaks = tl.maximum(peaks, magnitudes, propagate_nan=tl.PropagateNan.ALL)
    partials += tl.program_id(0).to(tl.int64) * (2 * BLOCK_DIM) + o_dim
    tl.store(partials, tl.sum(sums, 0))
    if v is not None:
        tl.store(partials + BLOCK_DIM, steps.value_peaks(peaks))


@triton.jit
def _sage_quantize_kernel(
    k: tl.tensor,
    v: tl.tensor | None,
    partials: tl.tensor,
    k_int8: tl.tensor,
    v_fp8: tl.tensor | None,
    k_means: tl.tensor,
    v_scales: tl.tensor,
    k_scales: tl.tensor,
    k_strides: tl.tuple,
    v_strides: tl.tuple,
    keys: tl.tensor,
    KV_HEADS: tl.constexpr,
    DIM: tl.constexpr,
    SPLITS: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_DIM: tl.constexpr,
) -> None:
    tiles = tl.cdiv(keys, BLOCK_K)
    # Backwards, to begin with what the statistics left in the L2 and end with what attention reads first.
    i_program = tl.num_programs(0) - 1 - tl.program_id(0)
    i_kv, i_tile = i_program // tiles, i_program % tiles
    o_tile = tl.arange(0, BLOCK_K)
    o_key = i_tile * BLOCK_K + o_tile
    o_dim = tl.arange(0, BLOCK_DIM)
    o_channel = i_kv.to(tl.int64) * BLOCK_DIM + o_dim
    tile_start = i_program.to(tl.int64) * (BLOCK_K * BLOCK_DIM)
    partials += (i_kv.to(tl.int64) * SPLITS + tl.arange(0, SPLITS))[:, None] * (2 * BLOCK_DIM) + o_dim[None, :]

    if tl.program_id(1) == 0:
        k_head = steps.head_start(k, k_strides, i_kv // KV_HEADS, i_kv % KV_HEADS)
        k_tile = steps.load_rows(k_head, k_strides[2], o_key, keys, o_dim, DIM)
        mean = tl.sum(tl.load(partials), 0) / keys
        k_rounded, k_scale = steps.quantize_keys(k_tile, mean, o_key < keys)
        tl.store(k_int8 + tile_start + o_tile[:, None] * BLOCK_DIM + o_dim[None, :], k_rounded)
        tl.store(k_scales + i_program, k_scale)
        tl.store(k_means + o_channel, mean, mask=i_tile == 0)
    elif v is not None:
        v_head = steps.head_start(v, v_strides, i_kv // KV_HEADS, i_kv % KV_HEADS)
        v_tile = steps.load_rows(v_head, v_strides[2], o_key, keys, o_dim, DIM)
        peaks = steps.value_peaks(tl.load(partials + BLOCK_DIM))
        v_rounded = steps.in_operand_order(steps.quantize_values(v_tile, peaks).T)
        tl.store(v_fp8 + tile_start + o_dim[:, None] * BLOCK_K + o_tile[None, :], v_rounded)
        tl.store(v_scales + o_channel, peaks / steps.FP8_MAX, mask=i_tile == 0)


def prepare(problem: Problem, memory: torch.Tensor, card: Card) -> Prepared:
    k, v = problem.k, problem.v if problem.pv_mode == "fp8" else None
    batch, kv_heads, keys, dim = k.shape
    heads, tiles = batch * kv_heads, triton.cdiv(keys, KEY_TILE)
    partials, prepared = carve(memory, problem)
    # A power of two, and no more than the tiles: that is all the room that `partials` has.
    splits = 1 << min(triton.cdiv(8 * card.multiprocessors, heads), tiles, _MOST_SPLITS).bit_length() - 1
    shared = {
        "k_strides": k.stride()[:3],
        "v_strides": problem.v.stride()[:3],
        "keys": keys,
        "KV_HEADS": kv_heads,
        "DIM": dim,
        "SPLITS": splits,
        "BLOCK_DIM": padded(dim),
    }
    _sage_statistics_kernel[(heads * splits,)](
        k, v, partials, keys_per_split=triton.cdiv(tiles, splits) * KEY_TILE, BLOCK_K=32, num_warps=4, **shared
    )
    _sage_quantize_kernel[(heads * tiles, 1 if v is None else 2)](
        k, v, partials, *prepared, BLOCK_K=KEY_TILE, num_warps=8, **shared
    )
    return prepared
