"""The steps that the kernels share. Scores are kept in base 2."""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)
# Finite, so that a row with no visible key weighs everything by 0 rather than NaN.
LOWEST_SCORE = tl.constexpr(-3e38)
FP8_MAX = tl.constexpr(448.0)
# Weights are lifted by 2^8 before they are rounded to FP8, or most would fall below its range.
FP8_LIFT = tl.constexpr(8.0)
SMALLEST_PEAK = tl.constexpr(1e-30)
_SMALLEST_SCALE = tl.constexpr(1e-37)


@triton.jit
def head_start(tensor: tl.tensor, strides: tl.tuple, i_batch: tl.tensor, i_head: tl.tensor) -> tl.tensor:
    return tensor + i_batch.to(tl.int64) * strides[0] + i_head.to(tl.int64) * strides[1]


@triton.jit
def load_rows(
    head: tl.tensor, stride: tl.tensor, o_token: tl.tensor, tokens: tl.tensor, o_dim: tl.tensor, DIM: tl.constexpr
) -> tl.tensor:
    m_tile = (o_token < tokens)[:, None] & (o_dim < DIM)[None, :]
    return tl.load(head + o_token.to(tl.int64)[:, None] * stride + o_dim[None, :], mask=m_tile, other=0.0)


@triton.jit
def store_rows(
    head: tl.tensor,
    stride: tl.tensor,
    o_token: tl.tensor,
    tokens: tl.tensor,
    o_dim: tl.tensor,
    DIM: tl.constexpr,
    rows: tl.tensor,
) -> None:
    m_tile = (o_token < tokens)[:, None] & (o_dim < DIM)[None, :]
    tl.store(head + o_token.to(tl.int64)[:, None] * stride + o_dim[None, :], rows, mask=m_tile)


@triton.jit
def _magnitude_bits(x: tl.tensor) -> tl.tensor:
    """Order magnitudes as integers, where NaN is the largest. It then reaches the scale, and so the output."""
    return x.to(tl.int32, bitcast=True) & 0x7FFFFFFF


@triton.jit
def _peak(bits: tl.tensor) -> tl.tensor:
    return bits.to(tl.float32, bitcast=True) + SMALLEST_PEAK


@triton.jit
def _round_to_int8(x: tl.tensor) -> tl.tensor:
    # Adding 1.5 * 2^23 leaves the nearest integer in the low bits, at four times the rate of a conversion.
    return (x + 12582912.0).to(tl.int32, bitcast=True).to(tl.int8)


@triton.jit
def quantize_queries(q: tl.tensor, sm_scale: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return INT8 rows and a scale for each. The rows take `sm_scale`'s sign, so that scales keep scores in order."""
    wide = q.to(tl.float32)
    peak = _peak(tl.max(_magnitude_bits(wide), 1))
    gain = tl.where(sm_scale < 0, -127.0, 127.0) / peak
    return _round_to_int8(wide * gain[:, None]), peak * (tl.abs(sm_scale) * (LOG2_E / 127))


@triton.jit
def quantize_keys(k: tl.tensor, mean: tl.tensor, m_key: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return a smoothed INT8 tile and its one scale."""
    smoothed = k.to(tl.float32) - mean[None, :]
    peak = _peak(tl.max(tl.where(m_key[:, None], _magnitude_bits(smoothed), 0)))
    return _round_to_int8(smoothed * (127 / peak)), peak / 127


@triton.jit
def value_peaks(v: tl.tensor) -> tl.tensor:
    return _peak(tl.max(_magnitude_bits(v.to(tl.float32)), 0))


@triton.jit
def quantize_values(v: tl.tensor, peaks: tl.tensor) -> tl.tensor:
    return (v.to(tl.float32) * (1 / peaks * FP8_MAX)[None, :]).to(tl.float8e4nv)


@triton.jit
def in_operand_order(x: tl.tensor) -> tl.tensor:
    """Reorder each 16 columns from the way a thread holds a product to the way it holds an 8-bit operand.

    P then needs no exchange between threads, and V is stored with its keys in the same order.
    """
    return tl.reshape(x, (x.shape[0], x.shape[1] // 16, 2, 4, 2)).permute(0, 1, 3, 2, 4).reshape(x.shape)


@triton.jit
def visible_keys(o_query: tl.tensor, o_key: tl.tensor, keys: tl.tensor, diagonal: tl.tensor | None) -> tl.tensor:
    """`o_key` counts from 0, so `o_query` and `keys` must count from the tile's first key."""
    last = keys - 1
    if diagonal is not None:
        last = tl.minimum(o_query + diagonal, last)[:, None]
    # In a product's layout bits 1 and 2 of the column are the thread's, and the others a constant of each register.
    return (o_key & ~6)[None, :] <= last - (o_key & 6)[None, :]


@triton.jit
def _raised(top: tl.tensor, peak: tl.tensor, SLACK: tl.constexpr) -> tl.tensor:
    return tl.where(peak > top + SLACK, peak, top) if SLACK else tl.maximum(top, peak)


@triton.jit
def softmax_weights(
    scores: tl.tensor,
    scale: tl.tensor,
    top: tl.tensor,
    visible: tl.tensor | None,
    PV_MODE: tl.constexpr,
    SLACK: tl.constexpr = 0,
) -> tuple[tl.tensor, tl.tensor]:
    """Turn INT32 scores into weights relative to each row's top score so far, and return that too.

    The top stays where it is unless a score passes it by more than `SLACK`.
    """
    LIFT: tl.constexpr = FP8_LIFT if PV_MODE == "fp8" else 0.0
    if visible is None:
        # The maximum of the integers leaves one multiply-add for each score.
        top = _raised(top, tl.max(scores, 1).to(tl.float32) * scale, SLACK)
        wide = scores.to(tl.float32)
    else:
        # A scale of 0 would turn the hidden scores into NaN.
        scale += _SMALLEST_SCALE
        wide = tl.where(visible, scores.to(tl.float32), -float("inf"))
        top = _raised(top, tl.max(wide, 1) * scale, SLACK)
    return tl.exp2(tl.fma(wide, scale[:, None], -top[:, None] + LIFT)), top


@triton.jit
def normalized(total: tl.tensor, weight: tl.tensor) -> tl.tensor:
    return total.to(tl.float32) * (1 / tl.where(weight == 0, 1.0, weight))[:, None]


@triton.jit
def smoothing_shift(q: tl.tensor, mean: tl.tensor, sm_scale: tl.tensor) -> tl.tensor:
    """Return what smoothing K took from every score of each row."""
    return sm_scale * tl.sum(q.to(tl.float32) * mean[None, :], 1)


@triton.jit
def log_sum_exp(top: tl.tensor, weight: tl.tensor, PV_MODE: tl.constexpr) -> tl.tensor:
    LIFT: tl.constexpr = FP8_LIFT if PV_MODE == "fp8" else 0.0
    return (top + (tl.log2(weight) - LIFT)) / LOG2_E


@triton.jit
def weigh_values(weights: tl.tensor, v: tl.tensor, total: tl.tensor | None, PV_MODE: tl.constexpr) -> tl.tensor:
    """Return P·V, added to `total` if there is one."""
    if PV_MODE == "fp32":
        product = tl.dot(weights.to(v.dtype), v, total)
    elif PV_MODE == "fp16":
        product = tl.dot(weights.to(tl.float16), v.to(tl.float16), total, out_dtype=tl.float16)
    else:
        # Hopper sums FP8 products in fewer bits than fp32 has, so those tiles start from zero too.
        if PV_MODE == "fp8":
            product = tl.dot(in_operand_order(weights.to(tl.float8e4nv)), v)
        else:
            product = tl.dot(weights.to(tl.float16), v.to(tl.float16), out_dtype=tl.float16)
        if total is not None:
            product = total + product.to(tl.float32)
    return product


@triton.jit
def blocks_seen(
    first_query: tl.tensor, keys: tl.tensor, diagonal: tl.tensor | None, queries: tl.tensor, BLOCK_K: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Count the blocks of keys that a run of queries sees whole, and those that it sees at all."""
    by_all, by_any = keys, keys
    if diagonal is not None:
        by_all = tl.minimum(tl.maximum(first_query + diagonal + 1, 0), keys)
        by_any = tl.minimum(tl.maximum(first_query + diagonal + queries, 0), keys)
    return by_all // BLOCK_K, tl.cdiv(by_any, BLOCK_K)
