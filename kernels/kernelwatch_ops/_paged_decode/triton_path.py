"""Paged decode in Triton: programs attend to shares of the context, and a second launch merges the shares."""

import math

import torch
import triton
import triton.language as tl

from .._device import card_of
from .._workspace import Workspace, scratch
from .problem import Problem

_LOG2_E = tl.constexpr(math.log2(math.e))
# A finite start for a running maximum, so that a share with no tokens weighs zero and not NaN.
_LOWEST = tl.constexpr(-3e38)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    # Near zero the closed form cancels, so the series takes over.
    square = x * x
    series = x * (1 + square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315 + square * (62 / 2835)))))
    return tl.where(square < 1 / 16, series, 1 - 2 / (tl.exp(2 * x) + 1))


@triton.jit
def _attend_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    table: tl.tensor,
    lengths: tl.tensor,
    out: tl.tensor,
    lse: tl.tensor,
    shares: tl.tensor,
    scale: tl.tensor,
    window: tl.tensor,
    soft_cap: tl.tensor,
    pages: tl.tensor,
    table_width: tl.tensor,
    table_stride: tl.tensor,
    lengths_stride: tl.tensor,
    Q_STRIDES: tl.constexpr,
    K_STRIDES: tl.constexpr,
    V_STRIDES: tl.constexpr,
    OUT_STRIDES: tl.constexpr,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    DIM: tl.constexpr,
    PAGE: tl.constexpr,
    SPLITS: tl.constexpr,
    BLOCK_GROUP: tl.constexpr,
    BLOCK_TOKENS: tl.constexpr,
    BLOCK_DIM: tl.constexpr,
) -> None:
    i_sequence = (tl.program_id(0) // KV_HEADS).to(tl.int64)
    i_kv_head = (tl.program_id(0) % KV_HEADS).to(tl.int64)
    i_split = tl.program_id(1)
    o_group = tl.program_id(2) * BLOCK_GROUP + tl.arange(0, BLOCK_GROUP)
    o_head = i_kv_head * GROUP + o_group
    o_dim = tl.arange(0, BLOCK_DIM)[None, :]
    m_group = o_group < GROUP
    m_query = m_group[:, None] & (o_dim < DIM)

    end = tl.minimum(tl.maximum(tl.load(lengths + i_sequence * lengths_stride), 0), table_width * PAGE)
    start = 0 if window is None else tl.maximum(end - window, 0)
    query = tl.load(q + i_sequence * Q_STRIDES[0] + o_head[:, None] * Q_STRIDES[1] + o_dim, mask=m_query, other=0.0)

    peak = tl.full([BLOCK_GROUP], _LOWEST, tl.float32)
    total = tl.zeros([BLOCK_GROUP], tl.float32)
    result = tl.zeros([BLOCK_GROUP, BLOCK_DIM], tl.float32)
    for i_tile in range(start // BLOCK_TOKENS + i_split, tl.cdiv(end, BLOCK_TOKENS), SPLITS):
        o_token = i_tile * BLOCK_TOKENS + tl.arange(0, BLOCK_TOKENS)
        page = tl.load(table + i_sequence * table_stride + o_token // PAGE, mask=o_token < end, other=-1).to(tl.int64)
        slot = (o_token % PAGE).to(tl.int64)
        m_token = (o_token >= start) & (page >= 0) & (page < pages)
        m_cache = m_token[:, None] & (o_dim < DIM)
        key_rows = k + page * K_STRIDES[0] + slot * K_STRIDES[1] + i_kv_head * K_STRIDES[2]
        value_rows = v + page * V_STRIDES[0] + slot * V_STRIDES[1] + i_kv_head * V_STRIDES[2]
        keys = tl.load(key_rows[:, None] + o_dim, mask=m_cache, other=0.0)
        values = tl.load(value_rows[:, None] + o_dim, mask=m_cache, other=0.0)

        scores = tl.dot(query, keys.T, input_precision="ieee") * scale
        if soft_cap is not None:
            scores = soft_cap * _tanh(scores / soft_cap)
        scores = tl.where(m_token[None, :], scores * _LOG2_E, -math.inf)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - new_peak[:, None])
        decay = tl.exp2(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        result = tl.dot(weights.to(values.dtype), values, result * decay[:, None], input_precision="ieee")
        peak = new_peak

    total = tl.where(total == 0, 1.0, total)
    result /= total[:, None]
    log_total = peak + tl.log2(total)
    o_row = i_sequence * KV_HEADS * GROUP + o_head
    if SPLITS == 1:
        tl.store(out + i_sequence * OUT_STRIDES[0] + o_head[:, None] * OUT_STRIDES[1] + o_dim, result, mask=m_query)
        if lse is not None:
            tl.store(lse + o_row, tl.where(log_total == _LOWEST, -math.inf, log_total / _LOG2_E), mask=m_group)
    else:
        share = shares + (o_row * SPLITS + i_split) * (BLOCK_DIM + 8)
        tl.store(share[:, None] + o_dim, result, mask=m_group[:, None])
        tl.store(share + BLOCK_DIM, log_total, mask=m_group)


@triton.jit
def _merge_kernel(
    shares: tl.tensor,
    out: tl.tensor,
    lse: tl.tensor,
    OUT_STRIDES: tl.constexpr,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    SPLITS: tl.constexpr,
    BLOCK_DIM: tl.constexpr,
    SLICE: tl.constexpr,
) -> None:
    i_row = tl.program_id(0).to(tl.int64)
    o_dim = tl.program_id(1) * SLICE + tl.arange(0, SLICE)
    share = shares + (i_row * SPLITS + tl.arange(0, SPLITS)) * (BLOCK_DIM + 8)
    results = tl.load(share[:, None] + o_dim[None, :])
    log_totals = tl.load(share + BLOCK_DIM)
    peak = tl.max(log_totals)
    weights = tl.exp2(log_totals - peak)
    total = tl.sum(weights)
    result = tl.sum(results * weights[:, None], 0) / total
    tl.store(out + i_row // HEADS * OUT_STRIDES[0] + i_row % HEADS * OUT_STRIDES[1] + o_dim, result, mask=o_dim < DIM)
    if lse is not None:
        log_total = tl.where(peak == _LOWEST, -math.inf, (peak + tl.log2(total)) / _LOG2_E)
        tl.store(lse + i_row, log_total, mask=tl.program_id(1) == 0)


def paged_decode(problem: Problem, workspace: Workspace | None) -> None:
    q, k, v, page_table, seq_lens, scale, window, soft_cap, out, lse = problem
    batch, heads, dim = q.shape
    pages, page_size, kv_heads, _ = k.shape
    group = heads // kv_heads
    block_dim = max(16, triton.next_power_of_2(dim))
    block_group = min(triton.next_power_of_2(group), 16)
    block_tokens = min(max(16 * 1024 // (block_dim * k.element_size()), 16), 64)
    tiles = triton.cdiv(page_table.shape[1] * page_size, block_tokens)
    wanted = triton.cdiv(card_of(q.device).multiprocessors, batch * kv_heads)
    splits = triton.next_power_of_2(min(tiles, wanted, 64))
    shares = None
    if splits > 1:
        shares = scratch(workspace, "decode shares", batch * heads * splits * (block_dim + 8), torch.float32, q.device)
    _attend_kernel[(batch * kv_heads, splits, triton.cdiv(group, block_group))](
        q,
        k,
        v,
        page_table,
        seq_lens,
        out,
        lse,
        shares,
        scale,
        window,
        soft_cap,
        pages,
        table_width=page_table.shape[1],
        table_stride=page_table.stride(0),
        lengths_stride=seq_lens.stride(0),
        Q_STRIDES=q.stride(),
        K_STRIDES=k.stride(),
        V_STRIDES=v.stride(),
        OUT_STRIDES=out.stride(),
        KV_HEADS=kv_heads,
        GROUP=group,
        DIM=dim,
        PAGE=page_size,
        SPLITS=splits,
        BLOCK_GROUP=block_group,
        BLOCK_TOKENS=block_tokens,
        BLOCK_DIM=block_dim,
        num_stages=2,
    )
    if splits > 1:
        width = min(block_dim, 32)
        _merge_kernel[(batch * heads, triton.cdiv(dim, width))](
            shares, out, lse, out.stride(), HEADS=heads, DIM=dim, SPLITS=splits, BLOCK_DIM=block_dim, SLICE=width
        )
