"""norm-rope as one Triton launch."""

import torch
import triton
import triton.language as tl


@triton.jit
def _norm_rope_kernel(
    q: tl.tensor,
    freqs: tl.tensor,
    positions: tl.tensor,
    out: tl.tensor,
    eps: tl.tensor,
    table_rows: tl.tensor,
    q_token_stride: tl.tensor,
    q_head_stride: tl.tensor,
    out_token_stride: tl.tensor,
    out_head_stride: tl.tensor,
    freqs_stride: tl.tensor,
    positions_stride: tl.tensor,
    HEADS: tl.constexpr,
    DIM: tl.constexpr,
    BLOCK_DIM: tl.constexpr,
) -> None:
    i_token = (tl.program_id(0) // HEADS).to(tl.int64)
    i_head = (tl.program_id(0) % HEADS).to(tl.int64)
    o_dim = tl.arange(0, BLOCK_DIM)
    m_dim = o_dim < DIM
    x = tl.load(q + i_token * q_token_stride + i_head * q_head_stride + o_dim, mask=m_dim, other=0.0).to(tl.float32)
    y = (x * tl.rsqrt(tl.sum(x * x) / DIM + eps)).to(out.dtype.element_ty).to(tl.float32)

    position = tl.load(positions + i_token * positions_stride).to(tl.int64)
    m_rotated = m_dim & (o_dim >= DIM - 64)
    m_turn = m_rotated & (position >= 0) & (position < table_rows)
    turn = tl.load(freqs + position * freqs_stride + o_dim - (DIM - 64), mask=m_turn, other=0.0)
    cos, sin = tl.split(tl.reshape(turn, (BLOCK_DIM // 2, 2)))
    a, b = tl.split(tl.reshape(y, (BLOCK_DIM // 2, 2)))
    y = tl.where(m_rotated, tl.interleave(a * cos - b * sin, a * sin + b * cos), y)
    tl.store(out + i_token * out_token_stride + i_head * out_head_stride + o_dim, y, mask=m_dim)


def norm_rope(q: torch.Tensor, freqs_cis: torch.Tensor, positions: torch.Tensor, eps: float, out: torch.Tensor) -> None:
    tokens, heads, dim = q.shape
    _norm_rope_kernel[(tokens * heads,)](
        q,
        freqs_cis,
        positions,
        out,
        eps,
        table_rows=freqs_cis.shape[0],
        q_token_stride=q.stride(0),
        q_head_stride=q.stride(1),
        out_token_stride=out.stride(0),
        out_head_stride=out.stride(1),
        freqs_stride=freqs_cis.stride(0),
        positions_stride=positions.stride(0),
        HEADS=heads,
        DIM=dim,
        BLOCK_DIM=triton.next_power_of_2(dim),
        num_warps=1,
    )
