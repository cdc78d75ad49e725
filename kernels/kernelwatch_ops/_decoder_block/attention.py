"""Attention within each of several sequences that are packed end to end."""

import math
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from .._runtime.checks import FLOATS, check_tensor
from .._runtime.replay import replayed
from . import dispatch
from .operands import autocast, needs_gradient, with_dense_rows

LARGEST_HEAD = 256


@replayed
def varlen_attention(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    cu_seqlens_q: torch.Tensor,
    cu_seqlens_k: torch.Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    *,
    scale: float | None = None,
) -> torch.Tensor:
    """Attend from each query to every key of its own sequence, and return `[q_tokens, heads, D]`.

    A query with no keys, or in no sequence, gives zeros.

    Args:
        q: `[q_tokens, heads, D]` in fp16, bf16 or fp32, with D up to 256. Slices of a packed QKV are read in place.
        k: `[k_tokens, kv_heads, D]`, where `kv_heads` divides `heads`.
        v: Shaped like `k`.
        cu_seqlens_q: int32 `[sequences + 1]`, running totals of the query lengths. They are clamped to the tokens.
        cu_seqlens_k: The same for the keys.
        max_seqlen_q: The longest query length. It sizes the launch: a wrong value costs time, and nothing else.
        max_seqlen_k: The same for the keys.
        scale: Multiplies the scores. The default is `D ** -0.5`.
    """
    q, k, v = autocast(q), autocast(k), autocast(v)
    check_tensor("q", q, ("q_tokens", "heads", "D"), FLOATS)
    _, heads, dim = q.shape
    dtypes, device = (q.dtype,), q.device
    if not 1 <= dim <= LARGEST_HEAD:
        raise ValueError(f"q must have a head size from 1 to {LARGEST_HEAD}, not {dim}")
    check_tensor("k", k, ("k_tokens", "kv_heads", dim), dtypes, device)
    if not 0 < k.shape[1] <= heads or heads % k.shape[1]:
        raise ValueError(f"k must have a number of heads that divides q's {heads}, not {k.shape[1]}")
    check_tensor("v", v, k.shape, dtypes, device)
    check_tensor("cu_seqlens_q", cu_seqlens_q, ("sequences + 1",), (torch.int32,), device)
    if cu_seqlens_q.shape[0] == 0:
        raise ValueError("cu_seqlens_q must hold at least its leading 0")
    check_tensor("cu_seqlens_k", cu_seqlens_k, cu_seqlens_q.shape, (torch.int32,), device)
    check_length("max_seqlen_q", max_seqlen_q)
    check_length("max_seqlen_k", max_seqlen_k)
    scale = dim**-0.5 if scale is None else float(scale)
    if not -math.inf < scale < math.inf:
        raise ValueError(f"scale must be finite, not {scale}")

    q, k, v = with_dense_rows(q), with_dense_rows(k), with_dense_rows(v)
    cu_seqlens_q, cu_seqlens_k = cu_seqlens_q.contiguous(), cu_seqlens_k.contiguous()
    if needs_gradient(q, k, v):
        if torch.compiler.is_compiling():
            # Dynamo refuses an autograd function that is handed one tensor twice.
            k, v, cu_seqlens_k = k.view_as(k), v.view_as(v), cu_seqlens_k.view_as(cu_seqlens_k)
        out: torch.Tensor = _Attention.apply(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, scale)
    else:
        out = q.new_empty(q.shape)
        dispatch.varlen_attend(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, scale, out, None)
    return out


def check_length(name: str, length: int) -> None:
    if not isinstance(length, int | torch.SymInt):
        raise TypeError(f"{name} must be an int, not {type(length).__name__}")
    if length < 0:
        raise ValueError(f"{name} must not be negative, and is {length}")


# A call that needs gradients is not replayed as a whole, but each of its passes is.
@replayed
def _forward(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    cu_seqlens_q: torch.Tensor,
    cu_seqlens_k: torch.Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
) -> tuple[torch.Tensor, torch.Tensor]:
    out, log_totals = q.new_empty(q.shape), q.new_empty(q.shape[1], q.shape[0], dtype=torch.float32)
    dispatch.varlen_attend(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, scale, out, log_totals)
    return out, log_totals


@replayed
def _backward(
    d_out: torch.Tensor,
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    out: torch.Tensor,
    log_totals: torch.Tensor,
    cu_seqlens_q: torch.Tensor,
    cu_seqlens_k: torch.Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
) -> tuple[torch.Tensor, ...]:
    gradients = [q.new_empty(q.shape), k.new_empty(k.shape), v.new_empty(v.shape)]
    dispatch.varlen_attention_gradients(
        q, k, v, out, log_totals, d_out, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, scale, gradients
    )
    return tuple(gradients)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        q: torch.Tensor,
        k: torch.Tensor,
        v: torch.Tensor,
        cu_seqlens_q: torch.Tensor,
        cu_seqlens_k: torch.Tensor,
        max_seqlen_q: int,
        max_seqlen_k: int,
        scale: float,
    ) -> torch.Tensor:
        out, log_totals = _forward(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, scale)
        ctx.save_for_backward(q, k, v, out, log_totals, cu_seqlens_q, cu_seqlens_k)
        ctx.settings = max_seqlen_q, max_seqlen_k, scale
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return *_backward(d_out.contiguous(), *ctx.saved_tensors, *ctx.settings), None, None, None, None, None
