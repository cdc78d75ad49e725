"""Attention with an INT8 QK product. Every figure includes smoothing and quantisation."""

from functools import partial
from importlib.metadata import version
from typing import NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

from kernelwatch_bench import Call, Case, EightBitWork, Family, Ops, Tolerance, Work, grid

ACCUMULATIONS = ["fp32", "fp16+fp32", "fp16"]
SHORT_SHAPES = [
    (32, 160, 128, 8, 8, 64),
    (12, 256, 128, 8, 8, 128),
    (16, 128, 128, 8, 8, 128),
    (1, 77, 128, 8, 8, 64),
    (2, 77, 128, 8, 2, 64),
    (1, 5, 5, 32, 8, 128),
]
SHAPE_4K = (2, 4096, 4096, 32, 32, 128)
SHAPE_16K = (1, 16384, 16384, 32, 32, 128)
# Each shape with its mask, and the mode that suits it.
MODELS = [
    ("SDXL", (2, 1024, 1024, 20, 20, 64), False, "fp32"),
    ("SDXL", (2, 4096, 4096, 10, 10, 64), False, "fp32"),
    ("SDXL", (2, 4096, 77, 10, 10, 64), False, "fp32"),
    ("Flux", (1, 4608, 4608, 24, 24, 128), False, "fp8"),
    ("Llama-3-8B", (1, 2048, 2048, 32, 8, 128), True, "fp8"),
]


class Inputs(NamedTuple):
    """Each is `[batch, tokens, heads, D]`."""

    q: torch.Tensor
    k: torch.Tensor
    v: torch.Tensor


def cases_of(
    shape: tuple[int, ...],
    pv: str | list[str],
    buffers: str | list[str] = "reused",
    *,
    causal: bool = False,
    small: bool = False,
    **model: str,
) -> list[Case]:
    """`pv` is "fp8", or else the accumulation of an fp16 P·V product."""
    sizes = dict(zip(("batch", "queries", "keys", "heads", "kv_heads", "dim"), shape, strict=True))
    return grid(small=small, clock=None, **model, **sizes, causal=causal, pv=pv, buffers=buffers)


def inputs(case: Case, device: torch.device) -> Inputs:
    def draw(tokens: int, heads: int) -> torch.Tensor:
        return torch.randn(case.batch, tokens, heads, case.dim, dtype=torch.float16, device=device)

    return Inputs(draw(case.queries, case.heads), draw(case.keys, case.kv_heads), draw(case.keys, case.kv_heads))


def reference(case: Case, x: Inputs) -> torch.Tensor:
    """Exact attention in fp32, a head at a time so that long inputs fit in memory."""
    result = torch.empty_like(x.q, dtype=torch.float32)
    for head in range(case.heads):
        kv_head = head // (case.heads // case.kv_heads)
        scores = (x.q[:, :, head].float() * case.dim**-0.5) @ x.k[:, :, kv_head].float().mT
        if case.causal:
            scores.masked_fill_(torch.ones_like(scores[0], dtype=torch.bool).triu_(1), -torch.inf)
        result[:, :, head] = scores.softmax(-1) @ x.v[:, :, kv_head].float()
    return result


def tolerance(case: Case) -> Tolerance:
    # A causal row that sees few keys is as large as V itself, and errs in proportion, whatever the RMS of all rows.
    if case.pv == "fp8":
        return Tolerance(rtol=0.15, atol=0.2 * case.causal, atol_rms=0.5, min_cosine=0.998, max_relative_l1=0.06)
    return Tolerance(rtol=0.05, atol=0.06 * case.causal, atol_rms=0.25, min_cosine=0.9995, max_relative_l1=0.025)


def work(case: Case, x: Inputs) -> Work:
    pairs = case.queries * (case.queries + 1) // 2 if case.causal else case.queries * case.keys
    # Without FP8 only one of the two products has 8 bits, but the lower roof would then be one that can be passed.
    return EightBitWork(bytes=2 * x.q.nbytes + 2 * x.k.nbytes, flops=4 * case.batch * case.heads * pairs * case.dim)


family = Family(
    "sage attention",
    version=1,
    cases=[
        *(case for shape in SHORT_SHAPES for case in cases_of(shape, ACCUMULATIONS, ["reused", "fresh"])),
        *cases_of(SHAPE_4K, [*ACCUMULATIONS, "fp8"]),
        *cases_of(SHAPE_4K, "fp8", "fresh"),
        *cases_of(SHAPE_4K, ["fp32", "fp8"], causal=True),
        *cases_of(SHAPE_16K, "fp8"),
        *(case for model, shape, causal, pv in MODELS for case in cases_of(shape, pv, causal=causal, model=model)),
        *cases_of((1, 77, 128, 8, 8, 64), "fp32", small=True),
        *cases_of((1, 5, 5, 32, 8, 128), "fp32", small=True),
        *cases_of((1, 320, 320, 4, 2, 64), "fp32", causal=True, small=True),
    ],
    inputs=inputs,
    reference=reference,
    tolerance=tolerance,
    work=work,
    clock="warm",
    side_by_side=["pv", "buffers"],
)


@family.kernel
def kernel(ops: Ops, case: Case, x: Inputs) -> Call | None:
    options = {"tensor_layout": "NHD", "is_causal": case.causal}
    if case.pv != "fp8":
        options["pv_accum_dtype"] = case.pv
    elif torch.version.cuda and x.q.is_cuda and torch.cuda.get_device_capability(x.q.device) < (8, 9):
        return None
    else:
        options["pv_dtype"] = "fp8"
    if case.buffers == "reused":
        options |= {"workspace": ops.need("Workspace")(), "out": torch.empty_like(x.q)}
    sage_attention = ops.need("sage_attention", *options)
    return Call(lambda q, k, v: sage_attention(q, k, v, **options), *x)


def sdpa(backend: SDPBackend, case: Case, x: Inputs) -> Call:
    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
        with sdpa_kernel(backend):
            result = scaled_dot_product_attention(
                q, k, v, is_causal=case.causal, enable_gqa=case.heads != case.kv_heads
            )
        return result.transpose(1, 2)

    return Call(attend, *x)


@family.baseline
def flash_sdpa(case: Case, x: Inputs) -> Call:
    return sdpa(SDPBackend.FLASH_ATTENTION, case, x)


@family.baseline
def cudnn_sdpa(case: Case, x: Inputs) -> Call | None:
    return sdpa(SDPBackend.CUDNN_ATTENTION, case, x) if x.q.is_cuda and torch.version.cuda else None


@family.peer
def sageattention(case: Case, x: Inputs) -> Call | None:
    if not x.q.is_cuda:
        return None
    from sageattention import sageattn

    attend = partial(sageattn, tensor_layout="NHD", is_causal=case.causal)
    if not version("sageattention").startswith("1."):
        # From version 2 on it chooses FP8 by itself, on cards that have it.
        rough = tolerance(Case(pv="fp8", causal=case.causal))
        return Call(attend, *x, tolerance=rough, default_stream=True)
    # Version 1.0.6 smooths K in place, so it gets its own. That leaves the attention, and the work, unchanged.
    k = x.k.clone()
    expected = None
    if (spare := -case.keys % 64) and not case.causal:
        # It also fills its last tile of 64 keys with zeros and attends to them: a different result for equal work.
        filled = (pad(tensor, (0, 0, 0, 0, 0, spare)) for tensor in (k - k.mean(1, keepdim=True), x.v))
        expected = reference(case, Inputs(x.q, *filled))
    return Call(lambda q, v: attend(q, k, v), x.q, x.v, expected=expected)


track_time, track_host_time, track_error = family.benchmarks()
