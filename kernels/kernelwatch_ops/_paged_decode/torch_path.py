"""Paged decode for CPU and MPS tensors."""

import math

import torch

from .problem import Problem


@torch.no_grad()
def paged_decode(problem: Problem) -> None:
    q, k, v, page_table, seq_lens, scale, window, soft_cap, out, lse = problem
    pages, page_size, kv_heads, _ = k.shape
    ends = seq_lens.clamp(0, page_table.shape[1] * page_size)[:, None]
    starts = (ends - window).clamp_(min=0) if window else torch.zeros_like(ends)

    # A table is as wide as the longest context there could be, so gather only the pages in use.
    span = max(1, int(((ends + page_size - 1) // page_size - starts // page_size).max()))
    columns = starts // page_size + torch.arange(span, device=q.device)
    listed = page_table.gather(1, columns.clamp(max=page_table.shape[1] - 1))
    inside = listed.clamp(0, pages - 1)
    tokens = columns[:, :, None] * page_size + torch.arange(page_size, device=q.device)
    dead = (tokens < starts[:, None]) | (tokens >= ends[:, None]) | (inside != listed)[:, :, None]
    dead = dead.flatten(1)

    keys, values = (_gather(cache, inside) for cache in (k, v))
    # A dead slot may hold NaN, which a zero weight would not cancel.
    values.transpose(1, 2)[dead.nonzero(as_tuple=True)] = 0
    scores = (q.float().unflatten(1, (kv_heads, -1)) @ keys.mT).mul_(scale)
    if soft_cap:
        scores.div_(soft_cap).tanh_().mul_(soft_cap)
    scores.masked_fill_(dead[:, None, None], -math.inf)
    weights = scores.softmax(-1).masked_fill_(dead.all(1)[:, None, None, None], 0)
    out.copy_((weights @ values).flatten(1, 2))
    if lse is not None:
        lse.copy_(scores.logsumexp(-1).flatten(1))


def _gather(cache: torch.Tensor, pages: torch.Tensor) -> torch.Tensor:
    """Copy the listed pages as fp32 `[B, Hkv, tokens, D]`."""
    return cache.index_select(0, pages.flatten()).float().reshape(len(pages), -1, *cache.shape[2:]).transpose(1, 2)
