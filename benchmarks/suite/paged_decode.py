"""Attention of one query token for each sequence over a paged KV cache."""

from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from kernelwatch_bench import Call, Case, Family, Ops, Tolerance, Work, grid

PAGE = 16
DTYPES = {"fp16": torch.float16, "fp32": torch.float32}


class Inputs(NamedTuple):
    q: torch.Tensor
    k_pages: torch.Tensor
    v_pages: torch.Tensor
    page_table: torch.Tensor
    seq_lens: torch.Tensor
    scale: float


def inputs(case: Case, device: torch.device) -> Inputs:
    seq_lens = torch.full((case.batch,), case.context)
    if case.lengths == "ragged":
        # Evenly spread up to the context, in any order.
        seq_lens = (torch.randperm(case.batch) + 1) * case.context // case.batch - torch.randint(PAGE, (case.batch,))
    used = torch.arange(case.context // PAGE) * PAGE < seq_lens[:, None]
    pages = int(used.sum())
    order = {
        "in_order": torch.arange(pages),
        "reversed": torch.arange(pages).flip(0),
        "shuffled": torch.randperm(pages),
    }
    page_table = torch.zeros(used.shape, dtype=torch.int64).masked_scatter_(used, order[case.pages])

    dtype = DTYPES[case.dtype]
    # Either way the scores have unit variance, so that every page counts.
    scale, sigma = (1.0, case.dim**-0.5) if dtype == torch.float32 else (case.dim**-0.5, 1.0)
    q = torch.randn(case.batch, case.heads, case.dim, dtype=dtype, device=device) * sigma
    k_pages, v_pages = (torch.randn(pages, PAGE, case.kv_heads, case.dim, dtype=dtype, device=device) for _ in "kv")
    return Inputs(q, k_pages, v_pages, page_table.to(device, torch.int32), seq_lens.to(device, torch.int32), scale)


def reference(case: Case, x: Inputs) -> torch.Tensor:
    # MPS has no float64.
    device = "cpu" if x.q.device.type == "mps" else x.q.device
    rows = []
    for q, pages, length in zip(x.q, x.page_table, x.seq_lens.tolist(), strict=True):
        k, v = (cache[pages].flatten(0, 1)[:length].to(device).double() for cache in (x.k_pages, x.v_pages))
        scores = torch.einsum("hgd,thd->hgt", q.to(device).double().unflatten(0, (case.kv_heads, -1)), k) * x.scale
        rows.append(torch.einsum("hgt,thd->hgd", scores.softmax(-1), v).flatten(0, 1))
    return torch.stack(rows)


def tolerance(case: Case) -> Tolerance:
    return Tolerance(atol=1e-4) if case.dtype == "fp32" else Tolerance(rtol=1e-2, atol_rms=1e-2)


def work(case: Case, x: Inputs) -> Work:
    tokens = int(x.seq_lens.sum())
    cache_bytes = 2 * tokens * case.kv_heads * case.dim * x.q.element_size()
    index_bytes = 4 * (len(x.k_pages) + case.batch)
    return Work(bytes=cache_bytes + index_bytes + 2 * x.q.nbytes, flops=4 * tokens * case.heads * case.dim)


def one_sequence(
    dim: int, kv_heads: int, context: list[int], dtype: list[str], pages: list[str], small: bool = False
) -> list[Case]:
    shape = {"batch": 1, "heads": 16, "kv_heads": kv_heads, "dim": dim}
    return grid(**shape, context=context, dtype=dtype, lengths="equal", pages=pages, small=small, clock=None)


def serving(lengths: str, pages: str) -> Case:
    return Case(batch=64, heads=32, kv_heads=8, dim=128, context=4096, dtype="fp16", lengths=lengths, pages=pages)


CONTEXTS = [128, 512, 1024, 2048]

family = Family(
    "paged decode",
    version=1,
    cases=[
        *one_sequence(256, 8, CONTEXTS, ["fp16", "fp32"], ["in_order", "reversed"]),
        *one_sequence(512, 2, CONTEXTS, ["fp16", "fp32"], ["in_order", "reversed"]),
        serving("equal", "in_order"),
        serving("equal", "shuffled"),
        serving("ragged", "shuffled"),
        *one_sequence(256, 8, [128], ["fp16"], ["in_order", "reversed"], small=True),
        *one_sequence(512, 2, [512], ["fp32"], ["reversed"], small=True),
    ],
    inputs=inputs,
    reference=reference,
    tolerance=tolerance,
    work=work,
    side_by_side=["pages"],
)


@family.kernel
def kernel(ops: Ops, case: Case, x: Inputs) -> Call:
    paged_decode = ops.need("paged_decode", "scale", "workspace", "out")
    workspace, out = ops.need("Workspace")(), torch.empty_like(x.q)
    return Call(
        lambda k, v: paged_decode(x.q, k, v, x.page_table, x.seq_lens, scale=x.scale, workspace=workspace, out=out),
        x.k_pages,
        x.v_pages,
    )


def has_flash_backend(case: Case) -> bool:
    return bool(case.dtype == "fp16" and case.dim <= 256)


def suits_math(case: Case) -> bool:
    return not has_flash_backend(case) and case.context >= 512


def sdpa(case: Case, x: Inputs, gather: bool, backend: SDPBackend | None = None) -> Call:
    """Attend to the pages as they lie, or to a copy of them in order. PyTorch picks the backend unless told."""
    pages = x.page_table.flatten()
    live = torch.arange(case.context, device=x.q.device) < x.seq_lens[:, None, None, None]
    mask = live if case.lengths == "ragged" else None
    # The other backends would copy K and V for each query head, so they get a group as so many query tokens.
    grouped = has_flash_backend(case) and mask is None
    q = x.q[:, :, None] if grouped else x.q.unflatten(1, (case.kv_heads, -1))

    def attend(*caches: torch.Tensor) -> torch.Tensor:
        in_order = (cache.index_select(0, pages) if gather else cache for cache in caches)
        k, v = (cache.view(case.batch, -1, case.kv_heads, case.dim).transpose(1, 2) for cache in in_order)
        with nullcontext() if backend is None else sdpa_kernel(backend):
            return scaled_dot_product_attention(q, k, v, mask, scale=x.scale, enable_gqa=grouped)

    return Call(attend, x.k_pages, x.v_pages, finish=lambda out: out.flatten(1, 2))


@family.baseline
def gather_sdpa(case: Case, x: Inputs) -> Call:
    return sdpa(case, x, gather=True)


@family.baseline
def contiguous_sdpa(case: Case, x: Inputs) -> Call | None:
    return sdpa(case, x, gather=False) if case.pages == "in_order" else None


# With no flash backend, PyTorch picks one that does not split the context. Plain matrix products then win on long ones.
@family.baseline
def gather_sdpa_math(case: Case, x: Inputs) -> Call | None:
    return sdpa(case, x, gather=True, backend=SDPBackend.MATH) if suits_math(case) else None


@family.baseline
def contiguous_sdpa_math(case: Case, x: Inputs) -> Call | None:
    return (
        sdpa(case, x, gather=False, backend=SDPBackend.MATH) if suits_math(case) and case.pages == "in_order" else None
    )


@family.peer
def flashinfer(case: Case, x: Inputs) -> Call | None:
    device = x.q.device
    if device.type != "cuda" or case.dtype != "fp16" or case.dim > 256:
        return None
    from flashinfer import BatchDecodeWithPagedKVCacheWrapper

    scratch = torch.zeros(128 * 2**20, dtype=torch.uint8, device=device)
    wrapper = BatchDecodeWithPagedKVCacheWrapper(scratch, "NHD", use_tensor_cores=True, backend="fa2")
    used = torch.arange(x.page_table.shape[1], device=device) * PAGE < x.seq_lens[:, None]
    # Planning is left out of the time: a server does it once for all layers.
    wrapper.plan(
        indptr=torch.nn.functional.pad(used.sum(1).cumsum(0), (1, 0)).int(),
        indices=x.page_table[used],
        last_page_len=(x.seq_lens - 1) % PAGE + 1,
        num_qo_heads=case.heads,
        num_kv_heads=case.kv_heads,
        head_dim=case.dim,
        page_size=PAGE,
        q_data_type=x.q.dtype,
        sm_scale=x.scale,
    )
    out = torch.empty_like(x.q)
    return Call(lambda k, v: wrapper.run(x.q, (k, v), out=out), x.k_pages, x.v_pages)


@family.floor
def copy(case: Case, x: Inputs) -> Call:
    # Reading K and writing it moves as many bytes as reading K and V. The target rotates too, or it would stay in the
    # L2 and half of those bytes would never reach memory.
    return Call(lambda k, target: torch.neg(k, out=target), x.k_pages, torch.empty_like(x.k_pages))


@family.floor
def copy_into_l2(case: Case, x: Inputs) -> Call:
    out = torch.empty_like(x.k_pages)
    return Call(lambda k: torch.neg(k, out=out), x.k_pages)


track_time, track_host_time, track_error = family.benchmarks()
