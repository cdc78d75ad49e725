"""The one-launch kernel for Hopper, in Gluon: every load starts at once, and K is quantised while the rest arrive."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import async_copy, warpgroup_mma, warpgroup_mma_wait

from ..._runtime.gluon_compat import async_load
from ..._runtime.gluon_fence import await_operands
from ..._runtime.integers import cdiv
from ..._runtime.launch import launch
from .. import steps
from ..problem import WARPGROUP_QUERIES, Problem, padded
from . import half_pairs

_BLOCK_Q = gl.constexpr(WARPGROUP_QUERIES)
# The address is never null. Testing it keeps the assembler from lifting the wait above the arithmetic of the
# addresses, which so overlaps the launch before.
_WAIT_AND_RELEASE = gl.constexpr(
    "{ .reg .pred p; setp.ne.u64 p, $1, 0; @p griddepcontrol.wait; } griddepcontrol.launch_dependents; // $0"
)


@gluon.jit
def _aligned_head(tensor: gl.tensor, strides: gl.tuple, i_batch: gl.tensor, i_head: gl.tensor) -> gl.tensor:
    return tensor + gl.multiple_of(i_batch.to(gl.int64) * strides[0] + i_head.to(gl.int64) * strides[1], 8)


@gluon.jit
def _start_copy(
    shared: gl.shared_memory_descriptor,
    head: gl.tensor,
    STRIDE: gl.constexpr,
    o_token: gl.tensor,
    tokens: gl.tensor,
    o_dim: gl.tensor,
    DIM: gl.constexpr,
) -> None:
    """Begin to copy rows as a group of their own. What is masked arrives as zeros."""
    m_tile = (o_token < tokens)[:, None] & (o_dim < DIM)[None, :]
    async_load(shared, head + o_token.to(gl.int64)[:, None] * STRIDE + o_dim[None, :], m_tile)
    async_copy.commit_group()


@gluon.jit(do_not_specialize=["rows", "queries", "keys", "diagonal"])
def _sage_hopper_fused_kernel(
    q: gl.tensor,
    k: gl.tensor,
    v: gl.tensor,
    out: gl.tensor,
    lse: gl.tensor | None,
    q_strides: gl.tuple,
    k_strides: gl.tuple,
    v_strides: gl.tuple,
    out_strides: gl.tuple,
    rows: gl.tensor,
    queries: gl.tensor,
    keys: gl.tensor,
    diagonal: gl.tensor | None,
    sm_scale: gl.tensor,
    HEADS: gl.constexpr,
    GROUP: gl.constexpr,
    DIM: gl.constexpr,
    PV_MODE: gl.constexpr,
    BLOCK_K: gl.constexpr,
    BLOCK_DIM: gl.constexpr,
    BLOCKS: gl.constexpr,
    FULL_TILE: gl.constexpr,
    TOKEN_STRIDES: gl.constexpr,
    OVERLAP: gl.constexpr,
) -> None:
    """The token strides of q, k, v and out are constants, which turns a tile's addresses into offsets from one."""
    gl.static_assert(OVERLAP)
    DTYPE: gl.constexpr = q.dtype.element_ty
    SCORES: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, BLOCK_K, 32])
    RESULT: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, BLOCK_DIM, 16])
    Q_OPERAND: gl.constexpr = gl.DotOperandLayout(0, SCORES, 4)
    PER_QUERY: gl.constexpr = gl.SliceLayout(1, SCORES)
    COALESCED: gl.constexpr = gl.BlockedLayout([1, 8], [256 // BLOCK_DIM, BLOCK_DIM // 8], [4, 1], [1, 0])
    SWIZZLED: gl.constexpr = gl.NVMMASharedLayout(128, 16)

    i_row = gl.program_id(0) % rows
    i_batch, i_head = i_row // HEADS, i_row % HEADS
    first_query = gl.program_id(0) // rows * (BLOCKS * _BLOCK_Q)
    q = _aligned_head(q, q_strides, i_batch, i_head)
    k = _aligned_head(k, k_strides, i_batch, i_head // GROUP)
    v = _aligned_head(v, v_strides, i_batch, i_head // GROUP)
    out = _aligned_head(out, out_strides, i_batch, i_head)
    if FULL_TILE:
        keys = gl.to_tensor(BLOCK_K)
    o_copied = first_query + gl.arange(0, _BLOCK_Q, gl.SliceLayout(1, COALESCED))
    o_key = gl.arange(0, BLOCK_K, gl.SliceLayout(1, COALESCED))
    o_dim = gl.arange(0, BLOCK_DIM, gl.SliceLayout(0, COALESCED))
    k_shared = gl.allocate_shared_memory(DTYPE, [BLOCK_K, BLOCK_DIM], SWIZZLED)
    v_shared = gl.allocate_shared_memory(DTYPE, [BLOCK_K, BLOCK_DIM], SWIZZLED)
    q_shared = gl.allocate_shared_memory(DTYPE, [BLOCKS, _BLOCK_Q, BLOCK_DIM], SWIZZLED)

    # Nothing is read before the last launch has finished. Releasing the next one any sooner crowds it onto few SMs.
    gl.inline_asm_elementwise(_WAIT_AND_RELEASE, "=r,l", [k], gl.int32, is_pure=False, pack=1)
    _start_copy(k_shared, k, TOKEN_STRIDES[1], o_key, keys, o_dim, DIM)
    _start_copy(q_shared.index(0), q, TOKEN_STRIDES[0], o_copied, queries, o_dim, DIM)
    _start_copy(v_shared, v, TOKEN_STRIDES[2], o_key, keys, o_dim, DIM)
    async_copy.wait_group(2)
    k_tile = k_shared.load(COALESCED)
    for i_block in gl.static_range(1, BLOCKS):
        _start_copy(q_shared.index(i_block), q, TOKEN_STRIDES[0], o_copied + i_block * _BLOCK_Q, queries, o_dim, DIM)

    if k_tile.dtype == gl.float16:
        k_rounded, k_scale, mean = half_pairs.quantize_keys(k_tile, keys, o_key < keys)
    else:
        mean = gl.sum(k_tile.to(gl.float32), 0) / keys
        k_rounded, k_scale = steps.quantize_keys(k_tile, mean, o_key < keys)
    k_int8 = gl.allocate_shared_memory(gl.int8, k_tile.shape, gl.NVMMASharedLayout(BLOCK_DIM, 8), k_rounded)

    for i_block in gl.static_range(BLOCKS):
        o_query = first_query + i_block * _BLOCK_Q + gl.arange(0, _BLOCK_Q, PER_QUERY)
        if i_block == 0:
            await_operands(BLOCKS - 1)
        else:
            async_copy.wait_group(BLOCKS - 1 - i_block)
        q_tile = q_shared.index(i_block).load(Q_OPERAND)
        q_int8, q_scale = half_pairs.quantize_queries(q_tile, sm_scale)
        scale = gl.convert_layout(q_scale, PER_QUERY, assert_trivial=True) * k_scale
        scores = gl.zeros((_BLOCK_Q, BLOCK_K), gl.int32, SCORES)
        scores = warpgroup_mma(q_int8, k_int8.permute((1, 0)), scores, use_acc=False)

        top = gl.full((_BLOCK_Q,), steps.LOWEST_SCORE, gl.float32, PER_QUERY)
        if FULL_TILE and diagonal is None:
            weights, top = steps.softmax_weights(scores, scale, top, None, PV_MODE)
        else:
            visible = steps.visible_keys(o_query, gl.arange(0, BLOCK_K, gl.SliceLayout(0, SCORES)), keys, diagonal)
            weights, top = steps.softmax_weights(scores, scale, top, visible, PV_MODE)
        p = gl.convert_layout(weights.to(DTYPE), gl.DotOperandLayout(0, RESULT, 2), assert_trivial=True)
        total = gl.zeros((_BLOCK_Q, BLOCK_DIM), gl.float32 if PV_MODE == "fp32" else gl.float16, RESULT)
        pending = warpgroup_mma(p, v_shared, total, use_acc=False, is_async=True)
        weight = gl.sum(weights, 1)
        total = warpgroup_mma_wait(0, deps=[pending])
        result = steps.normalized(total, gl.convert_layout(weight, gl.SliceLayout(1, RESULT), assert_trivial=True))

        # Through the block's own buffer, to leave as whole rows.
        q_shared.index(i_block).store(result.to(DTYPE))
        whole_rows = q_shared.index(i_block).load(COALESCED)
        steps.store_rows(out, TOKEN_STRIDES[3], o_copied + i_block * _BLOCK_Q, queries, o_dim, DIM, whole_rows)
        if lse is not None:
            shift = steps.smoothing_shift(q_tile, gl.convert_layout(mean, gl.SliceLayout(0, Q_OPERAND)), sm_scale)
            row_lse = steps.log_sum_exp(top, weight, PV_MODE) + gl.convert_layout(shift, PER_QUERY)
            gl.store(lse + i_row.to(gl.int64) * queries + o_query, row_lse, mask=o_query < queries)


def attend_fused(problem: Problem, block_k: int, blocks: int) -> None:
    """Launch programs that each take so many `blocks` of 64 queries."""
    q, k, v, out, lse, sm_scale, diagonal, pv_mode = problem
    batch, heads, queries, dim = q.shape
    _, kv_heads, keys, _ = k.shape
    rows, query_blocks = batch * heads, cdiv(queries, _BLOCK_Q.value)
    q_strides, k_strides, v_strides, out_strides = q.stride(), k.stride(), v.stride(), out.stride()
    launch(
        _sage_hopper_fused_kernel,
        (rows * cdiv(query_blocks, blocks), 1, 1),
        (q, k, v, out, lse),
        (q_strides[:2], k_strides[:2], v_strides[:2], out_strides[:2], rows, queries, keys, diagonal, sm_scale),
        HEADS=heads,
        GROUP=heads // kv_heads,
        DIM=dim,
        PV_MODE=pv_mode,
        BLOCK_K=block_k,
        BLOCK_DIM=padded(dim),
        BLOCKS=blocks,
        FULL_TILE=keys == block_k,
        TOKEN_STRIDES=(q_strides[2], k_strides[2], v_strides[2], out_strides[2]),
        num_warps=4,
    )
