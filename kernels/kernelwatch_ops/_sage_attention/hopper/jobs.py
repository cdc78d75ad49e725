"""The jobs of `tiled`: their order, and how the feeding warp hands each to the warpgroups.

Working out a job and fetching its queries take as long as two tiles do, so the feeder does both a job ahead. Each
warpgroup has an inbox for its queries and a few numbers.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

from ..._runtime.gluon_compat import meet, tma_load
from ..._runtime.gluon_ring import ring_barriers
from ..problem import WARPGROUP_QUERIES

BLOCK_Q = gl.constexpr(WARPGROUP_QUERIES)
WARPGROUPS = gl.constexpr(3)
_FIELDS = gl.constexpr(5)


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
def make_inboxes(q_blocks: tma.tensor_descriptor) -> gl.tuple:
    blocks = gl.allocate_shared_memory(q_blocks.dtype, [WARPGROUPS] + q_blocks.block_type.shape, q_blocks.layout)  # noqa: RUF005
    numbers = gl.allocate_shared_memory(gl.int32, [WARPGROUPS * _FIELDS, 1], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    filled, emptied = ring_barriers(WARPGROUPS, 1, 1)
    return blocks, numbers, filled, emptied


@gluon.jit
def hand_over(
    inboxes: gl.tuple, I_WARPGROUP: gl.constexpr, phase: gl.tensor, q_blocks: tma.tensor_descriptor, fields: gl.tuple
) -> None:
    """`fields` begin with the batch entry, the head and the first query. Queries past the end arrive as zeros."""
    blocks, numbers, filled, emptied = inboxes
    mbarrier.wait(emptied.index(I_WARPGROUP), phase)
    for i in gl.static_range(_FIELDS):
        numbers.index(I_WARPGROUP * _FIELDS + i).store(
            gl.full((1,), fields[i], gl.int32, gl.BlockedLayout([1], [32], [1], [0]))
        )
    meet()
    mbarrier.expect(filled.index(I_WARPGROUP), q_blocks.block_type.nbytes)
    tma_load(q_blocks, [fields[0], fields[1], fields[2], 0], filled.index(I_WARPGROUP), blocks.index(I_WARPGROUP))


@gluon.jit
def take(inboxes: gl.tuple, I_WARPGROUP: gl.constexpr, phase: gl.tensor, LAYOUT: gl.constexpr) -> gl.tuple:
    """Return the queries and the fields that were handed over."""
    blocks, numbers, filled, _ = inboxes
    mbarrier.wait(filled.index(I_WARPGROUP), phase)
    fields: gl.tuple = ()
    for i in gl.static_range(_FIELDS):
        fields += (gl.sum(numbers.index(I_WARPGROUP * _FIELDS + i).load(gl.BlockedLayout([1], [32], [4], [0])), 0),)
    return blocks.index(I_WARPGROUP).reshape((BLOCK_Q, blocks.shape[4])).load(LAYOUT), fields


@gluon.jit
def release(inboxes: gl.tuple, I_WARPGROUP: gl.constexpr) -> None:
    """Free the inbox for the next job. The TMA will write it, so an async proxy fence must come first."""
    meet()
    mbarrier.arrive(inboxes[3].index(I_WARPGROUP))
