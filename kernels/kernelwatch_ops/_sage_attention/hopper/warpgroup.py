"""What each warpgroup of `tiled` does: attend from its 64 queries to the tiles that pass through the ring."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    async_copy,
    fence_async_shared,
    mbarrier,
    tma,
    warpgroup_mma,
    warpgroup_mma_wait,
)

from ..._runtime.gluon_compat import async_load, meet, tma_store
from ..._runtime.gluon_ring import advance, await_turn, pass_turn
from .. import steps
from . import half_pairs
from .feeder import TILE
from .jobs import BLOCK_Q, WARPGROUPS, release, take
from .values import add_values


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


@gluon.jit
def _by_row(vector: gl.tensor, tile: gl.tensor) -> gl.tensor:
    return gl.convert_layout(vector, gl.SliceLayout(1, tile.type.layout), assert_trivial=True)


@gluon.jit
def _send(
    result: gl.tensor, outbox: gl.shared_memory_descriptor, out_blocks: tma.tensor_descriptor, at: gl.tuple
) -> None:
    """Leave the result to the TMA, which drops rows past the end, so that the next job need not wait for memory."""
    tma.store_wait(0)
    meet()
    outbox.reshape(result.shape).store(result.to(outbox.dtype))
    fence_async_shared()
    meet()
    tma_store(out_blocks, [at[0], at[1], at[2], 0], outbox)


@gluon.jit
def attend_jobs(shared: gl.tuple, I_WARPGROUP: gl.constexpr, PV_MODE: gl.constexpr) -> None:
    ring, inboxes, buffers, tensors, sizes, jobs, sm_scale = shared
    k_ring, v_ring, filled, emptied = ring
    q_int8, scales, outbox = buffers[0].index(I_WARPGROUP), buffers[1].index(I_WARPGROUP), buffers[2].index(I_WARPGROUP)
    out_blocks, lse, k_means, v_scales, k_scales = tensors
    heads, _group, queries, keys, diagonal = sizes
    STAGES: gl.constexpr = k_ring.shape[0]
    BLOCK_DIM: gl.constexpr = k_ring.shape[2]
    SCORES: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, TILE, 32])
    RESULT: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, BLOCK_DIM, 32 if PV_MODE == "fp8" else 16])
    PER_QUERY: gl.constexpr = gl.SliceLayout(1, SCORES)
    # These two give each thread the same two queries as SCORES does: with 16 bytes of each, and with one number.
    WIDE: gl.constexpr = _layout_by_query(BLOCK_DIM, 8)
    PER_THREAD: gl.constexpr = _layout_by_query(4, 1)
    # Weights may reach 2^8 before a row's top score moves, so the result seldom needs rescaling. FP8 has no room for
    # that, and sums in fp16 would overflow sooner.
    SLACK: gl.constexpr = 8 if PV_MODE == "fp32" else 0

    slot, phase, job_phase = gl.to_tensor(0), gl.to_tensor(0), gl.to_tensor(0)
    pass_turn(I_WARPGROUP, WARPGROUPS, I_WARPGROUP == WARPGROUPS - 1)
    for _job in range(gl.program_id(0), jobs, gl.num_programs(0)):
        q_tile, fields = take(inboxes, I_WARPGROUP, job_phase, WIDE)
        job_phase ^= 1
        i_batch, i_head, first_query, i_kv, tiles = fields
        first_channel = i_kv.to(gl.int64) * BLOCK_DIM
        q_rounded, q_scale = half_pairs.quantize_queries(q_tile, sm_scale)
        q_scale = gl.convert_layout(q_scale, PER_QUERY, assert_trivial=True)
        q_int8.store(q_rounded)
        fence_async_shared()
        release(inboxes, I_WARPGROUP)

        unmasked, seen = steps.blocks_seen(first_query, keys, diagonal, BLOCK_Q, TILE)
        if first_query < queries:
            o_query = first_query + gl.arange(0, BLOCK_Q, PER_QUERY)
            if PV_MODE == "fp8":
                o_channel = first_channel + gl.arange(0, BLOCK_DIM, gl.BlockedLayout([1], [32], [4], [0]))
                async_load(scales, v_scales + o_channel)
                async_copy.commit_group()
            if lse is not None:
                mean = gl.load(k_means + first_channel + gl.arange(0, BLOCK_DIM, gl.SliceLayout(0, WIDE)))
                shift = steps.smoothing_shift(q_tile, mean, sm_scale)

            tile_scales = k_scales + i_kv.to(gl.int64) * gl.cdiv(keys, TILE)
            top = gl.full((BLOCK_Q,), steps.LOWEST_SCORE, gl.float32, PER_QUERY)
            # Each thread sums its own weights, and the four that share a query meet only at the end.
            partial = gl.zeros((BLOCK_Q, 4), gl.float32, PER_THREAD)
            total = gl.zeros((BLOCK_Q, BLOCK_DIM), gl.float16 if PV_MODE == "fp16" else gl.float32, RESULT)
            for MASKED in gl.static_range(2):
                for i_tile in range(unmasked if MASKED else 0, seen if MASKED else unmasked):
                    k_scale = gl.load(tile_scales + i_tile)
                    mbarrier.wait(filled.index(slot), phase)
                    blank, k_tile = gl.zeros((BLOCK_Q, TILE), gl.int32, SCORES), k_ring.index(slot).permute((1, 0))
                    scoring = warpgroup_mma(q_int8, k_tile, blank, use_acc=False, is_async=True)
                    # A turn spans one tile's P·V and the next one's scores.
                    pass_turn(I_WARPGROUP, WARPGROUPS, i_tile > 0)
                    scores = warpgroup_mma_wait(0, deps=[scoring])
                    scale = q_scale * k_scale
                    if MASKED:
                        o_key = gl.arange(0, TILE, gl.SliceLayout(0, SCORES))
                        visible = steps.visible_keys(o_query - i_tile * TILE, o_key, keys - i_tile * TILE, diagonal)
                        weights, new_top = steps.softmax_weights(scores, scale, top, visible, PV_MODE, SLACK)
                    else:
                        weights, new_top = steps.softmax_weights(scores, scale, top, None, PV_MODE, SLACK)
                    decay = gl.exp2(top - new_top)
                    top = new_top
                    own = gl.sum(gl.sum(weights.reshape(BLOCK_Q, TILE // 8, 4, 2), 1), 2)
                    own = gl.convert_layout(own, PER_THREAD, assert_trivial=True)
                    partial = partial * _by_row(decay, partial)[:, None] + own
                    total = add_values(total, decay, weights, v_ring.index(slot), I_WARPGROUP, MASKED, PV_MODE)
                    mbarrier.arrive(emptied.index(slot))
                    slot, phase = advance(slot, phase, STAGES)
            pass_turn(I_WARPGROUP, WARPGROUPS, seen > 0)

            weight = gl.sum(partial, 1)
            result = steps.normalized(total, _by_row(weight, total))
            if PV_MODE == "fp8":
                async_copy.wait_group(0)
                meet()
                result *= scales.load(gl.SliceLayout(0, RESULT))[None, :]
            _send(result, outbox, out_blocks, fields)
            if lse is not None:
                row_lse = steps.log_sum_exp(top, gl.convert_layout(weight, PER_QUERY), PV_MODE)
                row_lse += gl.convert_layout(shift, PER_QUERY)
                i_row = (i_batch * heads + i_head).to(gl.int64)
                gl.store(lse + i_row * queries + o_query, row_lse, mask=o_query < queries)
        else:
            seen = 0
        # Hand back the tiles that only the other warpgroups need.
        for _ in range(seen, tiles):
            mbarrier.wait(filled.index(slot), phase)
            await_turn(I_WARPGROUP)
            pass_turn(I_WARPGROUP, WARPGROUPS, True)
            mbarrier.arrive(emptied.index(slot))
            slot, phase = advance(slot, phase, STAGES)
    tma.store_wait(0)
