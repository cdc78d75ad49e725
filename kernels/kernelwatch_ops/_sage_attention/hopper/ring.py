"""The ring of K and V tiles in `tiled`: the order of the jobs, and the warp that feeds them by TMA."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

from ..._runtime.gluon_compat import tma_load
from ..._runtime.gluon_ring import advance
from .. import steps
from ..problem import KEY_TILE, WARPGROUP_QUERIES

TILE = gl.constexpr(KEY_TILE)
BLOCK_Q = gl.constexpr(WARPGROUP_QUERIES)
WARPGROUPS = gl.constexpr(3)
STAGES = gl.constexpr(4)


@gluon.jit
def job(i_job: gl.tensor, schedule: gl.tuple, queries: gl.tensor) -> tuple[gl.tensor, gl.tensor, gl.tensor]:
    """Return a job's head, counted through the batch, its first query, and how many queries it takes.

    A few heads run together, so that their keys stay in the L2. Their last queries, the slowest if causal, go first.
    The groups are counted from the end, since a small last one would leave its slowest jobs alone on the card.
    """
    jobs, rows, tall_rows, job_queries, together = schedule
    # Every other round is dealt backwards, which evens out jobs that shorten. The last may be partial, so it is not.
    programs = gl.num_programs(0)
    if ((jobs - 1) // programs - i_job // programs) % 2 == 1:
        i_job += programs - 1 - 2 * gl.program_id(0)
    start, end, end_job = 0, tall_rows, tall_rows * gl.cdiv(queries, job_queries)
    if i_job >= end_job:
        start, end, end_job, job_queries = tall_rows, rows, jobs, job_queries - BLOCK_Q
    jobs_per_row = gl.cdiv(queries, job_queries)
    later_jobs = end_job - 1 - i_job
    later_rows = later_jobs // (together * jobs_per_row) * together
    place = later_jobs - later_rows * jobs_per_row
    together = gl.minimum(end - start - later_rows, together)
    return end - 1 - later_rows - place % together, place // together * job_queries, job_queries


@gluon.jit
def feed(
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
    slot, phase = gl.to_tensor(0), gl.to_tensor(1)
    for i_job in range(gl.program_id(0), schedule[0], gl.num_programs(0)):
        i_row, first_query, job_queries = job(i_job, schedule, queries)
        # This warp runs some tiles ahead, which is long enough to bring the job's queries into the L2.
        q_head = steps.head_start(q, q_strides, i_row // heads, i_row % heads)
        for start in range(first_query, first_query + job_queries, 32):
            o_query = gl.minimum(start + gl.arange(0, 32, gl.BlockedLayout([1], [32], [1], [0])), queries - 1)
            for channel in gl.static_range(0, DIM, 64):
                line = q_head + o_query.to(gl.int64) * q_strides[2] + channel
                gl.inline_asm_elementwise(
                    "prefetch.global.L2 [$1]; // $0", "=r,l", [line], gl.int32, is_pure=False, pack=1
                )

        first_tile = i_row // group * gl.cdiv(keys, TILE)
        for i_tile in range(steps.blocks_seen(first_query, keys, diagonal, job_queries, TILE)[1]):
            mbarrier.wait(emptied.index(slot), phase)
            barrier = filled.index(slot)
            mbarrier.expect(barrier, k_tiles.block_type.nbytes + v_tiles.block_type.nbytes)
            tma_load(k_tiles, [(first_tile + i_tile) * TILE, 0], barrier, k_ring.index(slot))
            if v_tiles.dtype == gl.float8e4nv:
                v_at = [(first_tile + i_tile) * v_ring.shape[1], 0]
            else:
                v_at = [i_row // heads, i_row % heads // group, i_tile * TILE, 0]
            tma_load(v_tiles, v_at, barrier, v_ring.index(slot))
            slot, phase = advance(slot, phase, STAGES)
