"""Each token times the NVFP4 weights of the experts that it is routed to, and the quantiser for that format."""

import torch

from .._checks import FLOATS, check_choice, check_tensor, check_unit_last_stride, output
from .._device import HAS_TRITON, launching_on, runs_triton
from .._tracing import traceable
from . import torch_path
from .layout import BLOCK, scale_bytes

if HAS_TRITON:
    from . import hopper_path, triton_nvfp4, triton_path

_BYTES = (torch.uint8,)


def quantize_nvfp4(
    x: torch.Tensor, *, packed: torch.Tensor | None = None, scales: torch.Tensor | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Round to NVFP4, ties to even, and return the packed values and their swizzled scales.

    Args:
        x: `[R, K]` or `[E, R, K]` in bf16, fp16 or fp32. K is a multiple of 16. Magnitudes saturate at 2688.
        packed: Where to write the values: uint8 `[R, K/2]` or `[E, R, K/2]`.
        scales: Where to write the scales: uint8 `[S]` or `[E, S]`, with S at least `ceil(R/128) * ceil(K/64) * 512`.
    """
    _check_matrices("x", x, FLOATS, "K", BLOCK)
    *stack, rows, width = x.shape
    if packed is None:
        packed = torch.empty((*stack, rows, width // 2), dtype=torch.uint8, device=x.device)
    if scales is None:
        scales = torch.empty((*stack, scale_bytes(rows, width)), dtype=torch.uint8, device=x.device)
    check_tensor("packed", packed, (*stack, rows, width // 2), _BYTES, x.device)
    check_unit_last_stride("packed", packed)
    _check_scales("scales", scales, packed)
    for name, written in (("packed", packed), ("scales", scales)):
        if x.numel() and any(
            step == 0 and size > 1 for step, size in zip(written.stride(), written.shape, strict=True)
        ):
            raise ValueError(f"{name} must not be an expanded view: its elements would share memory")
    if x.numel():
        _quantize_nvfp4(x, packed, scales)
    return packed, scales


def dequantize_nvfp4(packed: torch.Tensor, scales: torch.Tensor, *, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Return the values that `quantize_nvfp4` packed, as `[R, K]` or `[E, R, K]`. bf16, fp16 and fp32 are all exact."""
    _check_matrices("packed", packed, _BYTES, "K/2", BLOCK // 2)
    _check_scales("scales", scales, packed)
    check_choice("dtype", dtype, FLOATS)
    out = torch.empty((*packed.shape[:-1], 2 * packed.shape[-1]), dtype=dtype, device=packed.device)
    if out.numel():
        _dequantize_nvfp4(packed, scales, out)
    return out


def moe_gemv_w4a16(
    x: torch.Tensor,
    weights: torch.Tensor,
    weight_scales: torch.Tensor,
    alpha: torch.Tensor,
    expert_idx: torch.Tensor,
    *,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """Return bf16 `[M, top_k, N]`, whose row `[m, t]` is `alpha[e] * W[e] @ x[m]` for `e = expert_idx[m, t]`.

    Args:
        x: bf16 `[M, K]`.
        weights: uint8 `[E, N, K/2]`, from `quantize_nvfp4`.
        weight_scales: Their swizzled scales, uint8 `[E, S]`.
        alpha: fp32 `[E]`.
        expert_idx: int32 or int64 `[M, top_k]`. An index outside `[0, E)` gives a row of zeros.
        out: Where to write the result. It must not overlap an input.
    """
    return _checked_gemv(x, None, weights, weight_scales, alpha, expert_idx, out, quantize=False)


def moe_gemv_w4a4(
    x: torch.Tensor,
    weights: torch.Tensor,
    weight_scales: torch.Tensor,
    alpha: torch.Tensor,
    expert_idx: torch.Tensor,
    *,
    x_scales: torch.Tensor | None = None,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """Do as `moe_gemv_w4a16` does, with the activations in NVFP4 too.

    `x` is either bf16 `[M, K]`, which is quantised on the way, or uint8 `[M, K/2]` from `quantize_nvfp4`, with its
    scales in `x_scales`.
    """
    return _checked_gemv(x, x_scales, weights, weight_scales, alpha, expert_idx, out, quantize=x_scales is None)


def _checked_gemv(
    x: torch.Tensor,
    x_scales: torch.Tensor | None,
    weights: torch.Tensor,
    weight_scales: torch.Tensor,
    alpha: torch.Tensor,
    expert_idx: torch.Tensor,
    out: torch.Tensor | None,
    quantize: bool,
) -> torch.Tensor:
    check_tensor("weights", weights, ("E", "N", "K/2"), _BYTES)
    _check_rows("weights", weights, "K/2", BLOCK // 2)
    experts, rows, row_bytes = weights.shape
    device = weights.device
    _check_scales("weight_scales", weight_scales, weights)
    check_tensor("alpha", alpha, (experts,), (torch.float32,), device)
    if x_scales is not None:
        check_tensor("x, given x_scales,", x, ("M", row_bytes), _BYTES, device)
        _check_scales("x_scales", x_scales, x)
    else:
        check_tensor("x, without x_scales," if quantize else "x", x, ("M", 2 * row_bytes), (torch.bfloat16,), device)
    check_unit_last_stride("x", x)
    check_tensor("expert_idx", expert_idx, (x.shape[0], "top_k"), (torch.int32, torch.int64), device)
    out = output(out, (*expert_idx.shape, rows), torch.bfloat16, device)
    if not weights.numel():
        return out.zero_()
    if out.numel():
        _moe_gemv(x, x_scales, weights, weight_scales, alpha, expert_idx, out, quantize)
    return out


def _check_matrices(name: str, tensor: torch.Tensor, dtypes: tuple[torch.dtype, ...], axis: str, multiple: int) -> None:
    stacked = isinstance(tensor, torch.Tensor) and tensor.ndim > 2
    check_tensor(name, tensor, ("E", "R", axis) if stacked else ("R", axis), dtypes)
    _check_rows(name, tensor, axis, multiple)


def _check_rows(name: str, tensor: torch.Tensor, axis: str, multiple: int) -> None:
    if tensor.shape[-1] % multiple:
        raise ValueError(
            f"{name} must have a last size {axis} that is a multiple of {multiple}, not {tensor.shape[-1]}"
        )
    check_unit_last_stride(name, tensor)


def _check_scales(name: str, scales: torch.Tensor, packed: torch.Tensor) -> None:
    *stack, rows, row_bytes = packed.shape
    check_tensor(name, scales, (*stack, "S"), _BYTES, packed.device)
    needed = scale_bytes(rows, 2 * row_bytes)
    if scales.shape[-1] < needed:
        raise ValueError(
            f"{name} must hold at least {needed} bytes for {rows} rows of {2 * row_bytes}, not {scales.shape[-1]}: "
            "scales are swizzled into tiles of 128 rows by 64 elements"
        )
    check_unit_last_stride(name, scales)


def _stacked(matrices: torch.Tensor, *others: torch.Tensor) -> list[torch.Tensor]:
    """View a lone matrix, and what goes with it, as a stack of one."""
    return [tensor[None] if matrices.ndim == 2 else tensor for tensor in (matrices, *others)]


@traceable("packed", "scales")
def _quantize_nvfp4(x: torch.Tensor, packed: torch.Tensor, scales: torch.Tensor) -> None:
    if runs_triton(x):
        with launching_on(x.device):
            triton_nvfp4.quantize(*_stacked(x, packed, scales))
    else:
        torch_path.quantize(x, packed, scales)


@traceable("out")
def _dequantize_nvfp4(packed: torch.Tensor, scales: torch.Tensor, out: torch.Tensor) -> None:
    if runs_triton(packed):
        with launching_on(packed.device):
            triton_nvfp4.dequantize(*_stacked(packed, scales, out))
    else:
        out.copy_(torch_path.dequantize(packed, scales))


@traceable("out")
def _moe_gemv(
    x: torch.Tensor,
    x_scales: torch.Tensor | None,
    weights: torch.Tensor,
    weight_scales: torch.Tensor,
    alpha: torch.Tensor,
    expert_idx: torch.Tensor,
    out: torch.Tensor,
    quantize: bool,
) -> None:
    if runs_triton(x):
        path = hopper_path if hopper_path.applies(x, x_scales, weights, weight_scales) else triton_path
        with launching_on(x.device):
            path.moe_gemv(x, x_scales, weights, weight_scales, alpha, expert_idx, out, quantize)
    else:
        torch_path.moe_gemv(x, x_scales, weights, weight_scales, alpha, expert_idx, out, quantize)
