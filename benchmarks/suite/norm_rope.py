"""RMS norm of each query head, fused with the rotary embedding of its last 64 channels."""

from typing import NamedTuple

import torch

from kernelwatch_bench import Call, Case, Family, Ops, Tolerance, Work, compiled, grid

ROTATED = 64
TABLE_ROWS = 8192
EPS = 1e-6


class Inputs(NamedTuple):
    q: torch.Tensor
    freqs_cis: torch.Tensor
    positions: torch.Tensor


def without_ties(rows: torch.Tensor) -> torch.Tensor:
    """Replace the few rows where a rotated channel rounds up or down with the order in which the squares are summed.

    Either way is right, but the rotation can magnify that one step beyond the tolerance.
    """
    wide = rows.float()
    normed = wide[:, -ROTATED:] * torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPS)
    tied = ((normed * (1 - 2**-20)).to(rows.dtype) != (normed * (1 + 2**-20)).to(rows.dtype)).any(-1)
    clear = rows[~tied]
    rows[tied] = clear[torch.randint(len(clear), (int(tied.sum()),), device=rows.device)]
    return rows


def inputs(case: Case, device: torch.device) -> Inputs:
    rows = torch.randn(case.batch * case.heads, case.dim, dtype=torch.bfloat16, device=device)
    return Inputs(
        q=without_ties(rows).view(case.batch, case.heads, case.dim),
        # Noise, not sines and cosines: a kernel must read the table, and assume nothing of it.
        freqs_cis=torch.randn(TABLE_ROWS, ROTATED, device=device),
        positions=torch.randint(TABLE_ROWS, (case.batch,), dtype=torch.int32, device=device),
    )


def plain(q: torch.Tensor, freqs_cis: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    wide = q.float()
    normed = (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPS)).to(q.dtype)
    a, b = normed[..., -ROTATED:].float().unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = freqs_cis[positions][:, None].unflatten(-1, (-1, 2)).unbind(-1)
    rotated = torch.stack((a * cos - b * sin, a * sin + b * cos), dim=-1).flatten(-2)
    return torch.cat((normed[..., :-ROTATED], rotated.to(q.dtype)), dim=-1)


def work(case: Case, x: Inputs) -> Work:
    rows = case.batch * case.heads
    return Work(bytes=2 * x.q.nbytes + case.batch * (4 + 4 * ROTATED), flops=rows * (3 * case.dim + 3 * ROTATED))


family = Family(
    "norm-rope",
    version=1,
    cases=[
        *grid(batch=[1, 4, 16, 64, 256], heads=[8, 16, 64], dim=[128, 192]),
        *grid(batch=4096, heads=64, dim=[128, 192]),
        *grid(batch=[1, 256], heads=64, dim=512),
        *grid(batch=[4, 64], heads=16, dim=192, small=True),
    ],
    inputs=inputs,
    reference=lambda case, x: plain(*x),
    tolerance=Tolerance(rtol=1e-2, atol=1e-2),
    work=work,
)


@family.kernel
def kernel(ops: Ops, case: Case, x: Inputs) -> Call:
    norm_rope = ops.need("norm_rope", "out")
    out = torch.empty_like(x.q)
    return Call(lambda q: norm_rope(q, x.freqs_cis, x.positions, EPS, out=out), x.q)


@family.baseline
def eager(case: Case, x: Inputs) -> Call:
    return Call(lambda q: plain(q, x.freqs_cis, x.positions), x.q)


@family.baseline
def torch_compile(case: Case, x: Inputs) -> Call:
    fused = compiled(plain)
    # The compiler saves itself the rounding between norm and rotation. It is allowed that, to be at its fastest.
    return Call(lambda q: fused(q, x.freqs_cis, x.positions), x.q, tolerance=Tolerance(rtol=1e-2, atol=1e-1))


@family.floor
def copy(case: Case, x: Inputs) -> Call:
    out = torch.empty_like(x.q)
    return Call(lambda q: torch.neg(q, out=out), x.q)


track_time, track_host_time, track_error = family.benchmarks()
