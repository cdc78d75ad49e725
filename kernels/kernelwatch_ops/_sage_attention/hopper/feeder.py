"""The warp that feeds `tiled` by TMA: each job's queries to the warpgroups, and its K and V tiles to a ring."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier

from ..._runtime.gluon_compat import tma_load
from ..._runtime.gluon_ring import advance
from .. import steps
from ..problem import KEY_TILE
from .jobs import BLOCK_Q, WARPGROUPS, hand_over, job

TILE = gl.constexpr(KEY_TILE)


@gluon.jit
def feed(ring: gl.tuple, inboxes: gl.tuple, sources: gl.tuple, sizes: gl.tuple, schedule: gl.tuple) -> None:
    k_ring, v_ring, filled, emptied = ring
    q_blocks, k_tiles, v_tiles = sources
    heads, group, queries, keys, diagonal = sizes
    slot, phase, job_phase = gl.to_tensor(0), gl.to_tensor(1), gl.to_tensor(1)
    for i_job in range(gl.program_id(0), schedule[0], gl.num_programs(0)):
        i_row, job_start, job_queries = job(i_job, schedule, queries)
        i_batch, i_head, i_kv = i_row // heads, i_row % heads, i_row // group
        tiles = steps.blocks_seen(job_start, keys, diagonal, job_queries, TILE)[1]
        for i in gl.static_range(WARPGROUPS):
            first_query = gl.where(i * BLOCK_Q < job_queries, job_start + i * BLOCK_Q, queries)
            hand_over(inboxes, i, job_phase, q_blocks, (i_batch, i_head, first_query, i_kv, tiles))
        job_phase ^= 1

        first_tile = i_kv * gl.cdiv(keys, TILE)
        for i_tile in range(tiles):
            mbarrier.wait(emptied.index(slot), phase)
            barrier = filled.index(slot)
            mbarrier.expect(barrier, k_tiles.block_type.nbytes + v_tiles.block_type.nbytes)
            tma_load(k_tiles, [(first_tile + i_tile) * TILE, 0], barrier, k_ring.index(slot))
            if v_tiles.dtype == gl.float8e4nv:
                v_at = [(first_tile + i_tile) * v_ring.shape[1], 0]
            else:
                v_at = [i_batch, i_head // group, i_tile * TILE, 0]
            tma_load(v_tiles, v_at, barrier, v_ring.index(slot))
            slot, phase = advance(slot, phase, k_ring.shape[0])
