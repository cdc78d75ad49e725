"""Attention over prepared keys for Hopper, in Gluon.

One warp feeds a ring of K and V tiles by TMA. Three warpgroups read it, each for 64 queries and at its own pace, so
that one's softmax runs beside another's products. A job is one head's queries for one pass over the keys.
"""

from functools import cache

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from ..._runtime.gluon_ring import ring_barriers
from ..._runtime.launch import launch
from ..._runtime.overlap import await_earlier_kernels
from ..problem import KEY_TILE, WARPGROUP_QUERIES, Prepared, Problem, Schedule, padded
from .feeder import feed
from .jobs import BLOCK_Q, WARPGROUPS, make_inboxes
from .warpgroup import attend_jobs


# This kernel takes seconds to compile, so one binary serves every shape.
@gluon.jit(
    do_not_specialize=[
        "heads",
        "group",
        "queries",
        "keys",
        "diagonal",
        "jobs",
        "rows",
        "tall_rows",
        "job_queries",
        "together",
    ]
)
def _sage_hopper_tiled_kernel(
    q_blocks: tma.tensor_descriptor,
    k_tiles: tma.tensor_descriptor,
    v_tiles: tma.tensor_descriptor,
    out_blocks: tma.tensor_descriptor,
    lse: gl.tensor | None,
    k_means: gl.tensor,
    v_scales: gl.tensor,
    k_scales: gl.tensor,
    heads: gl.tensor,
    group: gl.tensor,
    queries: gl.tensor,
    keys: gl.tensor,
    diagonal: gl.tensor,
    jobs: gl.tensor,
    rows: gl.tensor,
    tall_rows: gl.tensor,
    job_queries: gl.tensor,
    together: gl.tensor,
    sm_scale: gl.tensor,
    STAGES: gl.constexpr,
    PV_MODE: gl.constexpr,
    OVERLAP: gl.constexpr,
) -> None:
    # Triton cannot unpack into a list.
    k_ring = gl.allocate_shared_memory(gl.int8, [STAGES] + k_tiles.block_type.shape, k_tiles.layout)  # noqa: RUF005
    v_ring = gl.allocate_shared_memory(v_tiles.dtype, [STAGES] + v_tiles.block_type.shape, v_tiles.layout)  # noqa: RUF005
    filled, emptied = ring_barriers(STAGES, 1, WARPGROUPS)
    inboxes = make_inboxes(q_blocks)
    BLOCK_DIM: gl.constexpr = k_ring.shape[2]
    buffers = (
        gl.allocate_shared_memory(gl.int8, [WARPGROUPS, BLOCK_Q, BLOCK_DIM], k_tiles.layout),
        gl.allocate_shared_memory(gl.float32, [WARPGROUPS, BLOCK_DIM], gl.SwizzledSharedLayout(1, 1, 1, [0])),
        gl.allocate_shared_memory(out_blocks.dtype, [WARPGROUPS, 1, 1, BLOCK_Q, BLOCK_DIM], out_blocks.layout),
    )
    await_earlier_kernels(OVERLAP)

    ring = (k_ring, v_ring, filled, emptied)
    tensors = (out_blocks, lse, k_means, v_scales, k_scales)
    sizes = (heads, group, queries, keys, diagonal)
    schedule = (jobs, rows, tall_rows, job_queries, together)
    shared = (ring, inboxes, buffers, tensors, sizes, jobs, sm_scale)
    gl.warp_specialize(
        [
            (attend_jobs, (shared, 0, PV_MODE)),
            (attend_jobs, (shared, 1, PV_MODE)),
            (attend_jobs, (shared, 2, PV_MODE)),
            (feed, (ring, inboxes, (q_blocks, k_tiles, v_tiles), sizes, schedule)),
        ],
        worker_num_warps=[4, 4, 1],
        worker_num_regs=[160, 160, 32],
    )


# A layout takes longer to build than a launch does.
_shared_layout = cache(gl.NVMMASharedLayout)


def _in_blocks(tensor: torch.Tensor, tokens: int) -> TensorDescriptor:
    return TensorDescriptor.from_tensor(
        tensor, [1, 1, tokens, padded(tensor.shape[3])], _shared_layout(128, 16, rank=4)
    )


def attend_tiled(problem: Problem, prepared: Prepared, schedule: Schedule, programs: int) -> None:
    q, k, v, out, lse, sm_scale, diagonal, pv_mode = problem
    _, heads, queries, dim = q.shape
    _, kv_heads, keys, _ = k.shape
    block_dim = padded(dim)
    k_tiles = TensorDescriptor.from_tensor(
        prepared.k_int8.view(-1, block_dim), [KEY_TILE, block_dim], _shared_layout(block_dim, 8)
    )
    if prepared.v_fp8 is None:
        v_tiles = _in_blocks(v, KEY_TILE)
    else:
        v_tiles = TensorDescriptor.from_tensor(
            prepared.v_fp8.view(-1, KEY_TILE), [block_dim, KEY_TILE], _shared_layout(128, 8)
        )
    q_blocks, out_blocks = _in_blocks(q, WARPGROUP_QUERIES), _in_blocks(out, WARPGROUP_QUERIES)
    sizes = heads, heads // kv_heads, queries, keys, keys if diagonal is None else diagonal
    launch(
        _sage_hopper_tiled_kernel,
        (programs, 1, 1),
        (q_blocks, k_tiles, v_tiles, out_blocks, lse, *prepared[2:]),
        (*sizes, *schedule, sm_scale),
        # As many as fit beside the queries and the results.
        STAGES=4 if block_dim == 64 else 3 if pv_mode == "fp8" else 2,
        PV_MODE=pv_mode,
        num_warps=4,
        # 65,536 registers over four warpgroups, which then trade them.
        maxnreg=128,
    )
