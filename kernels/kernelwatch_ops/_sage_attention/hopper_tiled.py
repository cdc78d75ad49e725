"""Attention over prepared keys for Hopper, in Gluon.

One warp feeds a ring of K and V tiles by TMA. Three warpgroups read it, each for 64 queries and at its own pace, so
that one's softmax runs beside another's products. A job is one head's queries for one pass over the keys.
"""

from functools import cache, lru_cache

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    fence_async_shared,
    mbarrier,
    tma,
    warpgroup_mma,
)
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from .._device import Card
from .._integers import cdiv
from .._launch import launch
from . import half_pairs, steps
from .problem import KEY_TILE, Prepared, Problem, is_aligned, padded

_TILE = gl.constexpr(KEY_TILE)
_BLOCK_Q = gl.constexpr(64)
_WARPGROUPS = gl.constexpr(3)
_STAGES = gl.constexpr(4)
_HEADS_TOGETHER = gl.constexpr(8)
# Cycles that a tile takes with so many warpgroups at work.
_TILE_CYCLES = {1: 1650, 2: 2250, 3: 2950}


@gluon.jit
def _job(i_job: gl.tensor, schedule: gl.tuple) -> tuple[gl.tensor, gl.tensor]:
    """Return a job's head, counted through the batch, and its first query.

    A few heads run together, so that their keys stay in the L2. Their last queries, the slowest if causal, go first.
    """
    rows, jobs_per_row, job_queries = schedule
    first_row = i_job // (_HEADS_TOGETHER * jobs_per_row) * _HEADS_TOGETHER
    together = gl.minimum(rows - first_row, _HEADS_TOGETHER)
    place = i_job - first_row * jobs_per_row
    return first_row + place % together, (jobs_per_row - 1 - place // together) * job_queries


@gluon.jit
def _advance(slot: gl.tensor, phase: gl.tensor) -> tuple[gl.tensor, gl.tensor]:
    wraps = slot == _STAGES - 1
    return gl.where(wraps, 0, slot + 1), phase ^ wraps.to(gl.int32)


@gluon.jit
def _feed(
    ring: gl.tuple,
    k_tiles: tma.tensor_descriptor,
    v_tiles: tma.tensor_descriptor,
    q: gl.tensor,
    q_strides: gl.tuple,
    sizes: gl.tuple,
    schedule: gl.tuple,
    DIM: gl.constexpr,
) -> None:
    k_ring, v_ring, filled, emptied = ring
    heads, group, queries, keys, diagonal = sizes
    rows, jobs_per_row, job_queries = schedule
    slot, phase = gl.to_tensor(0), gl.to_tensor(1)
    for i_job in range(gl.program_id(0), rows * jobs_per_row, gl.num_programs(0)):
        i_row, first_query = _job(i_job, schedule)
        # This warp runs some tiles ahead, which is long enough to bring the job's queries into the L2.
        q_head = steps.head_start(q, q_strides, i_row // heads, i_row % heads)
        for start in range(first_query, first_query + job_queries, 32):
            o_query = gl.minimum(start + gl.arange(0, 32, gl.BlockedLayout([1], [32], [1], [0])), queries - 1)
            for channel in gl.static_range(0, DIM, 64):
                line = q_head + o_query.to(gl.int64) * q_strides[2] + channel
                gl.inline_asm_elementwise(
                    "prefetch.global.L2 [$1]; // $0", "=r,l", [line], gl.int32, is_pure=False, pack=1
                )

        first_tile = i_row // group * gl.cdiv(keys, _TILE)
        for i_tile in range(steps.blocks_seen(first_query, keys, diagonal, job_queries, _TILE)[1]):
            mbarrier.wait(emptied.index(slot), phase)
            barrier = filled.index(slot)
            mbarrier.expect(barrier, k_tiles.block_type.nbytes + v_tiles.block_type.nbytes)
            tma.async_copy_global_to_shared(k_tiles, [(first_tile + i_tile) * _TILE, 0], barrier, k_ring.index(slot))
            if v_tiles.dtype == gl.float8e4nv:
                v_at = [(first_tile + i_tile) * v_ring.shape[1], 0]
            else:
                v_at = [i_row // heads, i_row % heads // group, i_tile * _TILE, 0]
            tma.async_copy_global_to_shared(v_tiles, v_at, barrier, v_ring.index(slot))
            slot, phase = _advance(slot, phase)


@gluon.jit
def _by_row(vector: gl.tensor, tile: gl.tensor) -> gl.tensor:
    return gl.convert_layout(vector, gl.SliceLayout(1, tile.type.layout), assert_trivial=True)


@gluon.jit
def _add_values(
    total: gl.tensor, decay: gl.tensor, weights: gl.tensor, v_slot: gl.shared_memory_descriptor, PV_MODE: gl.constexpr
) -> gl.tensor:
    """Return `total * decay + P·V`, as `steps.weigh_values` forms it."""
    LAYOUT: gl.constexpr = total.type.layout
    decay = _by_row(decay, total).to(total.dtype)[:, None]
    if PV_MODE == "fp8":
        p = gl.convert_layout(steps.in_operand_order(weights), gl.DotOperandLayout(0, LAYOUT, 4), assert_trivial=True)
        v = v_slot.permute((1, 0))
    else:
        p = gl.convert_layout(weights, gl.DotOperandLayout(0, LAYOUT, 2), assert_trivial=True)
        v = v_slot.reshape((_TILE, total.shape[1]))
    if PV_MODE == "fp32" or PV_MODE == "fp16":
        total = warpgroup_mma(p.to(v.dtype), v, total * decay)
    else:
        product = gl.full(total.shape, 0, gl.float32 if PV_MODE == "fp8" else gl.float16, LAYOUT)
        total = total * decay + warpgroup_mma(p.to(v.dtype), v, product, use_acc=False).to(gl.float32)
    return total


@gluon.jit
def _attend(shared: gl.tuple, I_WARPGROUP: gl.constexpr, DIM: gl.constexpr, PV_MODE: gl.constexpr) -> None:
    ring, q_blocks, tensors, strides, sizes, schedule, sm_scale, wants_lse = shared
    k_ring, v_ring, filled, emptied = ring
    q, out, lse, k_means, v_scales, k_scales = tensors
    q_strides, out_strides = strides
    heads, group, queries, keys, diagonal = sizes
    rows, jobs_per_row, job_queries = schedule
    BLOCK_DIM: gl.constexpr = k_ring.shape[2]
    SCORES: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, _TILE, 32])
    RESULT: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, BLOCK_DIM, 32 if PV_MODE == "fp8" else 16])
    PER_QUERY: gl.constexpr = gl.SliceLayout(1, SCORES)
    # These two give each thread the same two queries as SCORES does: with 16 bytes of each, and with one number.
    WIDE: gl.constexpr = _layout_by_query(BLOCK_DIM, 8)
    PER_THREAD: gl.constexpr = _layout_by_query(4, 1)

    q_int8 = q_blocks.index(I_WARPGROUP)
    slot, phase = gl.to_tensor(0), gl.to_tensor(0)
    for i_job in range(gl.program_id(0), rows * jobs_per_row, gl.num_programs(0)):
        i_row, job_start = _job(i_job, schedule)
        i_kv = (i_row // group).to(gl.int64)
        first_query = job_start + I_WARPGROUP * _BLOCK_Q
        unmasked, seen = steps.blocks_seen(first_query, keys, diagonal, _BLOCK_Q, _TILE)
        if first_query < gl.minimum(queries, job_start + job_queries):
            o_wide = first_query + gl.arange(0, _BLOCK_Q, gl.SliceLayout(1, WIDE))
            o_dim = gl.arange(0, BLOCK_DIM, gl.SliceLayout(0, WIDE))
            o_query = first_query + gl.arange(0, _BLOCK_Q, PER_QUERY)
            q_head = steps.head_start(q, q_strides, i_row // heads, i_row % heads)
            q_tile = steps.load_rows(q_head, q_strides[2], o_wide, queries, o_dim, DIM)
            q_rounded, q_scale = half_pairs.quantize_queries(q_tile, sm_scale)
            q_scale = gl.convert_layout(q_scale, PER_QUERY, assert_trivial=True)
            q_int8.store(q_rounded)
            fence_async_shared()
            shift = gl.zeros((_BLOCK_Q,), gl.float32, gl.SliceLayout(1, WIDE))
            if wants_lse:
                shift = steps.smoothing_shift(q_tile, gl.load(k_means + i_kv * BLOCK_DIM + o_dim), sm_scale)

            tile_scales = k_scales + i_kv * gl.cdiv(keys, _TILE)
            top = gl.full((_BLOCK_Q,), steps.LOWEST_SCORE, gl.float32, PER_QUERY)
            # Each thread sums its own weights, and the four that share a query meet only at the end.
            partial = gl.zeros((_BLOCK_Q, 4), gl.float32, PER_THREAD)
            total = gl.zeros((_BLOCK_Q, BLOCK_DIM), gl.float16 if PV_MODE == "fp16" else gl.float32, RESULT)
            for MASKED in gl.static_range(2):
                for i_tile in range(unmasked if MASKED else 0, seen if MASKED else unmasked):
                    k_scale = gl.load(tile_scales + i_tile)
                    mbarrier.wait(filled.index(slot), phase)
                    scores = gl.zeros((_BLOCK_Q, _TILE), gl.int32, SCORES)
                    scores = warpgroup_mma(q_int8, k_ring.index(slot).permute((1, 0)), scores, use_acc=False)
                    if MASKED:
                        o_key = i_tile * _TILE + gl.arange(0, _TILE, gl.SliceLayout(0, SCORES))
                        visible = steps.visible_keys(o_query, o_key, keys, diagonal)
                        weights, new_top = steps.softmax_weights(scores, q_scale * k_scale, top, visible, PV_MODE)
                    else:
                        weights, new_top = steps.softmax_weights(scores, q_scale * k_scale, top, None, PV_MODE)
                    decay = gl.exp2(top - new_top)
                    top = new_top
                    own = gl.sum(gl.sum(weights.reshape(_BLOCK_Q, _TILE // 8, 4, 2), 1), 2)
                    own = gl.convert_layout(own, PER_THREAD, assert_trivial=True)
                    partial = partial * _by_row(decay, partial)[:, None] + own
                    total = _add_values(total, decay, weights, v_ring.index(slot), PV_MODE)
                    mbarrier.arrive(emptied.index(slot))
                    slot, phase = _advance(slot, phase)

            weight = gl.sum(partial, 1)
            result = steps.normalized(total, _by_row(weight, total))
            if PV_MODE == "fp8":
                o_channel = i_kv * BLOCK_DIM + gl.arange(0, BLOCK_DIM, gl.SliceLayout(0, RESULT))
                result *= gl.load(v_scales + o_channel)[None, :]
            out_head = steps.head_start(out, out_strides, i_row // heads, i_row % heads)
            wide_result = gl.convert_layout(result.to(out.dtype.element_ty), WIDE)
            steps.store_rows(out_head, out_strides[2], o_wide, queries, o_dim, DIM, wide_result)
            if wants_lse:
                row_lse = steps.log_sum_exp(top, gl.convert_layout(weight, PER_QUERY), PV_MODE)
                row_lse += gl.convert_layout(shift, PER_QUERY)
                gl.store(lse + i_row.to(gl.int64) * queries + o_query, row_lse, mask=o_query < queries)
        else:
            seen = 0
        # Hand back the tiles that only the other warpgroups need.
        for _ in range(seen, steps.blocks_seen(job_start, keys, diagonal, job_queries, _TILE)[1]):
            mbarrier.wait(filled.index(slot), phase)
            mbarrier.arrive(emptied.index(slot))
            slot, phase = _advance(slot, phase)


@gluon.constexpr_function
def _layout_by_query(columns: int, run: int) -> gl.DistributedLinearLayout:
    """Lay out `[64, columns]` with rows as in a warpgroup's product, and `run` adjacent columns to a thread."""
    steps_across = [1 << bit for bit in range(columns.bit_length() - 1)]
    return gl.DistributedLinearLayout(
        reg_bases=[*([0, step] for step in steps_across if step not in (run, 2 * run)), [8, 0]],
        lane_bases=[[0, run], [0, 2 * run], [1, 0], [2, 0], [4, 0]],
        warp_bases=[[16, 0], [32, 0]],
        block_bases=[],
        shape=[64, columns],
    )


# This kernel takes seconds to compile, so one binary serves every shape.
@gluon.jit(
    do_not_specialize=[
        "heads",
        "group",
        "queries",
        "keys",
        "diagonal",
        "rows",
        "jobs_per_row",
        "job_queries",
        "wants_lse",
    ]
)
def _sage_hopper_tiled_kernel(
    k_tiles: tma.tensor_descriptor,
    v_tiles: tma.tensor_descriptor,
    q: gl.tensor,
    out: gl.tensor,
    lse: gl.tensor,
    k_means: gl.tensor,
    v_scales: gl.tensor,
    k_scales: gl.tensor,
    strides: gl.tuple,
    heads: gl.tensor,
    group: gl.tensor,
    queries: gl.tensor,
    keys: gl.tensor,
    diagonal: gl.tensor,
    rows: gl.tensor,
    jobs_per_row: gl.tensor,
    job_queries: gl.tensor,
    sm_scale: gl.tensor,
    wants_lse: gl.tensor,
    DIM: gl.constexpr,
    PV_MODE: gl.constexpr,
) -> None:
    # Triton cannot unpack into a list.
    k_ring = gl.allocate_shared_memory(gl.int8, [_STAGES] + k_tiles.block_type.shape, k_tiles.layout)  # noqa: RUF005
    v_ring = gl.allocate_shared_memory(v_tiles.dtype, [_STAGES] + v_tiles.block_type.shape, v_tiles.layout)  # noqa: RUF005
    q_blocks = gl.allocate_shared_memory(gl.int8, [_WARPGROUPS, _BLOCK_Q, k_ring.shape[2]], k_tiles.layout)
    filled = gl.allocate_shared_memory(gl.int64, [_STAGES, 1], mbarrier.MBarrierLayout())
    emptied = gl.allocate_shared_memory(gl.int64, [_STAGES, 1], mbarrier.MBarrierLayout())
    for slot in gl.static_range(_STAGES):
        mbarrier.init(filled.index(slot), count=1)
        mbarrier.init(emptied.index(slot), count=_WARPGROUPS)
    fence_async_shared()

    ring = (k_ring, v_ring, filled, emptied)
    tensors = (q, out, lse, k_means, v_scales, k_scales)
    sizes = (heads, group, queries, keys, diagonal)
    schedule = (rows, jobs_per_row, job_queries)
    shared = (ring, q_blocks, tensors, strides, sizes, schedule, sm_scale, wants_lse != 0)
    gl.warp_specialize(
        [
            (_attend, (shared, 0, DIM, PV_MODE)),
            (_attend, (shared, 1, DIM, PV_MODE)),
            (_attend, (shared, 2, DIM, PV_MODE)),
            (_feed, (ring, k_tiles, v_tiles, q, strides[0], sizes, schedule, DIM)),
        ],
        worker_num_warps=[4, 4, 1],
        worker_num_regs=[160, 160, 32],
    )


def suits(problem: Problem) -> bool:
    """Say whether TMA can bring V: prepared as FP8, or else straight from the caller's tensor."""
    v = problem.v
    return problem.pv_mode == "fp8" or (problem.multiplies_v_as_given and is_aligned(v) and 0 not in v.stride())


@lru_cache(maxsize=1024)
def _warpgroups_at_work(rows: int, queries: int, card: Card) -> int:
    """Choose the job size that finishes first: small jobs fill more SMs, and large ones use each better."""

    def cycles(warpgroups: int) -> int:
        jobs = rows * cdiv(queries, warpgroups * _BLOCK_Q.value)
        return cdiv(jobs, card.multiprocessors) * _TILE_CYCLES[warpgroups]

    return min(_TILE_CYCLES, key=cycles)


# A layout takes longer to build than a launch does.
_shared_layout = cache(gl.NVMMASharedLayout)


def attend(problem: Problem, prepared: Prepared, card: Card) -> None:
    q, k, v, out, lse, sm_scale, diagonal, pv_mode = problem
    batch, heads, queries, dim = q.shape
    _, kv_heads, keys, _ = k.shape
    rows, block_dim = batch * heads, padded(dim)
    k_tiles = TensorDescriptor.from_tensor(
        prepared.k_int8.view(-1, block_dim), [KEY_TILE, block_dim], _shared_layout(block_dim, 8)
    )
    if prepared.v_fp8 is None:
        v_tiles = TensorDescriptor.from_tensor(v, [1, 1, KEY_TILE, block_dim], _shared_layout(128, 16, rank=4))
    else:
        v_tiles = TensorDescriptor.from_tensor(
            prepared.v_fp8.view(-1, KEY_TILE), [block_dim, KEY_TILE], _shared_layout(128, 8)
        )
    job_queries = _warpgroups_at_work(rows, queries, card) * _BLOCK_Q.value
    jobs_per_row = cdiv(queries, job_queries)
    # Equal jobs are dealt out to one program an SM. Causal ones differ, so the hardware deals them as SMs come free.
    jobs = rows * jobs_per_row
    programs = min(jobs, card.multiprocessors) if diagonal is None else jobs
    strides = q.stride()[:3], out.stride()[:3]
    sizes = heads, heads // kv_heads, queries, keys, keys if diagonal is None else diagonal
    launch(
        _sage_hopper_tiled_kernel,
        (programs, 1, 1),
        # Without an lse, any float pointer holds its place.
        (k_tiles, v_tiles, q, out, prepared.k_means if lse is None else lse, *prepared[2:]),
        (strides, *sizes, rows, jobs_per_row, job_queries, sm_scale, int(lse is not None)),
        DIM=dim,
        PV_MODE=pv_mode,
        num_warps=4,
        # 65,536 registers over four warpgroups, which then trade them.
        maxnreg=128,
    )
