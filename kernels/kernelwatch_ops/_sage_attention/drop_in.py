"""PyTorch's attention function, which takes sage attention for the calls on which that is faster."""

import torch

# Bound now, since a program may put ours in its place.
from torch.nn.functional import scaled_dot_product_attention as _pytorch

from .._runtime.checks import check_choice
from .._runtime.device import traced_card_of
from . import sage_attention

_HALVES = (torch.float16, torch.bfloat16)
_FEWEST_TOKENS = 2048
# For each multiprocessor.
_FEWEST_QUERIES = 256


def scaled_dot_product_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    pv_dtype: str = "fp16",
) -> torch.Tensor:
    """Like `torch.nn.functional.scaled_dot_product_attention`, but approximate where `sage_attention` is faster.

    Every other call goes to PyTorch as it came, and gets PyTorch's result or error. Those are calls with a mask,
    dropout or gradients, in fp32, with heads above 128, at shapes where PyTorch is as fast, or off Hopper cards.

    Args:
        pv_dtype: As for `sage_attention`. "fp8" is faster with heads of 128, at about three times the error.
            Causal calls with heads of 64 keep "fp16", since FP8 could make them slower than PyTorch.
    """
    check_choice("pv_dtype", pv_dtype, ("fp16", "fp8"))
    if attn_mask is None and dropout_p == 0 and _fits(query, key, value, enable_gqa):
        dtype = _half_type(query, key, value)
        if dtype and _is_faster(query, key, value, is_causal):
            if not dtype == query.dtype == key.dtype == value.dtype:
                query, key, value = query.to(dtype), key.to(dtype), value.to(dtype)
            # In the queries' memory order, as PyTorch's is: models transpose it back and take a view.
            out = torch.empty_like(query)
            return sage_attention(
                query,
                key,
                value,
                is_causal=is_causal,
                causal_align="top_left",
                sm_scale=scale,
                pv_dtype=pv_dtype if not is_causal or query.shape[3] > 64 else "fp16",
                out=out,
            )
    return _pytorch(query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)


def _fits(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, enable_gqa: bool) -> bool:
    """Say whether these are plain `[batch, heads, tokens, D]` tensors that need neither broadcasting nor gradients."""
    if torch._C._are_functorch_transforms_active():
        return False
    for tensor in query, key, value:
        if type(tensor) is not torch.Tensor or tensor.is_nested or tensor.layout != torch.strided or tensor.ndim != 4:
            return False
        if tensor.stride(3) != 1 or tensor.device != query.device or (tensor.requires_grad and torch.is_grad_enabled()):
            return False
    batch, heads, _, dim = query.shape
    kv_batch, kv_heads, _, kv_dim = key.shape
    shared = heads == kv_heads or (enable_gqa and kv_heads > 0 and heads % kv_heads == 0)
    return shared and batch == kv_batch and dim == kv_dim and key.shape == value.shape


def _is_faster(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, is_causal: bool) -> bool:
    """Say whether INT8 saves more than quantising costs, which takes long heads and a full card."""
    batch, heads, queries, dim = query.shape
    keys, card = key.shape[2], traced_card_of(query.device)
    # Other head sizes are padded, and values that TMA cannot bring take the portable kernel.
    if card.capability != 90 or dim not in (64, 128) or any(step % 8 or not step for step in value.stride()[:3]):
        return False
    # Keys that no query sees would be quantised for nothing.
    if is_causal and keys > queries:
        return False
    # A causal mask halves the products, and not the quantising.
    times = 2 if is_causal else 1
    is_long = min(queries, keys) >= times * _FEWEST_TOKENS
    return is_long and batch * heads * queries >= times * _FEWEST_QUERIES * card.multiprocessors


def _half_type(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.dtype | None:
    """Return the type that PyTorch would compute in, if that has 16 bits."""
    dtypes = [query.dtype, key.dtype, value.dtype]
    if query.is_cuda and torch.is_autocast_enabled("cuda"):
        dtypes = [torch.get_autocast_dtype("cuda") if each in (*_HALVES, torch.float32) else each for each in dtypes]
    return dtypes[0] if dtypes[0] in _HALVES and dtypes[0] == dtypes[1] == dtypes[2] else None
