"""The kernels for Hopper, in Gluon, which lets them choose their layouts and the order of their copies.

Tiles are `[warp, token or head, channel]`: each warp owns a slice of the channels for both products. Only the scores
cross between warps, so a tile of 16 tokens keeps all of them busy.
"""

import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy, mma_v2
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from .softmax import LOWEST, log_sum_exp, merge, normaliser, weigh

RUN = gl.constexpr(16)
"""So many tokens share a look-up in the page table, and must therefore share a page."""
# Lanes that share one fp32 q·k. More would need more shuffles, and fewer more registers for q.
_DOT_LANES = gl.constexpr(4)


@triton.constexpr_function
def _along(layout: gl.BlockedLayout, axis: int) -> gl.SliceLayout:
    """The layout of one axis of three."""
    outer, inner = (other for other in range(3) if other != axis)
    return gl.SliceLayout(outer, gl.SliceLayout(inner, layout))


@triton.constexpr_function
def _copy_layout(warps: int, channels: int, vector: int) -> gl.BlockedLayout:
    """16 bytes a thread, with a warp's threads side by side in a token's row."""
    slices = 32 * vector // channels
    across = min(warps, slices)
    lanes = [across, slices // across, channels // vector]
    return gl.BlockedLayout([1, 1, vector], lanes, [warps // across, across, 1], [2, 0, 1])


@triton.constexpr_function
def _rows_a_pass(copy: gl.BlockedLayout) -> int:
    return int(copy.threads_per_warp[1] * copy.warps_per_cta[1])


@triton.constexpr_function
def _result_layout(warps: int, channels: int, dtype: gl.dtype) -> gl.NVMMADistributedLayout | gl.SliceLayout:
    """For `[warp, channel, head]`. In fp32 it is what remains of a product once its tokens are summed."""
    if dtype != gl.float32:
        return gl.NVMMADistributedLayout([2, 0], [warps, 1, 1], [1, 16, 8])
    each = channels // 32
    return gl.SliceLayout(
        2,
        gl.BlockedLayout(
            [1, each, 4, 1], [1, channels // each, 32 * each // channels, 1], [warps, 1, 1, 1], [1, 2, 3, 0]
        ),
    )


@triton.constexpr_function
def _merge_layout(warps: int, splits: int, channels: int) -> gl.BlockedLayout:
    """A channel's shares stay within a warp, eight to a thread."""
    down = max(1, splits // 8, 32 * warps // channels)
    each = channels * down // (32 * warps)
    return gl.BlockedLayout([max(1, splits // down), each], [down, 32 // down], [1, warps], [1, 0])


@triton.constexpr_function
def _softmax_layout(warps: int, heads: int, tokens: int) -> gl.BlockedLayout:
    """Each score goes to one thread, which holds every warp's part of it."""
    each = min(4, max(2, heads * tokens // (32 * warps)))
    return gl.BlockedLayout([warps, 1, each], [1, 32 * each // tokens, tokens // each], [1, warps, 1], [2, 1, 0])


@triton.constexpr_function
def _swizzled(row: int, vector: int, itemsize: int, rank: int) -> gl.SwizzledSharedLayout:
    """Spread a column of `vector` elements over the 128 bytes of the banks."""
    banks = 128 // itemsize
    return gl.SwizzledSharedLayout(vector, max(1, banks // row), min(banks, row) // vector, list(range(rank))[::-1])


@gluon.jit
def _offsets(SIZE: gl.constexpr, AXIS: gl.constexpr, LAYOUT: gl.constexpr) -> gl.tensor:
    offsets = gl.arange(0, SIZE, _along(LAYOUT, AXIS))
    for other in gl.static_range(3):
        if other != AXIS:
            offsets = gl.expand_dims(offsets, other)
    return offsets


@gluon.jit
def _look_up(
    table: gl.tensor, i_token: gl.tensor, step: gl.tensor, end: gl.tensor, PAGE: gl.constexpr, RUNS: gl.constexpr
) -> gl.tensor:
    """Read the pages of the next 32 runs, one to a lane.

    Loads return in order, so a look-up waits for every copy before it. One for each tile would empty the pipeline.
    """
    o_run = gl.arange(0, 32, gl.BlockedLayout([1], [32], [gl.num_warps()], [0]))
    o_token = i_token + o_run // RUNS * step + o_run % RUNS * RUN
    return gl.load(table + o_token.to(gl.uint32) // PAGE, mask=o_token < end, other=-1)


@gluon.jit
def _pick(looked_up: gl.tensor, i_tile: gl.tensor, RUNS: gl.constexpr) -> gl.tuple:
    """Return the page of each run in one of the tiles that were looked up."""
    o_run = gl.arange(0, 32, looked_up.type.layout)
    listed: gl.tuple = ()
    for i_run in gl.static_range(RUNS):
        listed += (gl.sum(gl.where(o_run == i_tile * RUNS + i_run, looked_up, 0), 0),)
    return listed


@gluon.jit
def _spread(per_run: gl.tuple, o_token: gl.tensor) -> gl.tensor:
    """Give each token its run's value. Where a register's run is known, this compiles to nothing."""
    spread = per_run[0]
    for i_run in gl.static_range(len(per_run)):
        spread = gl.where(o_token // RUN == i_run, per_run[i_run], spread)
    return spread


@gluon.jit
def _is_live(
    o_token: gl.tensor, i_token: gl.tensor, listed: gl.tuple, start: gl.tensor, end: gl.tensor, pages: gl.tensor
) -> gl.tensor:
    m_live = (o_token < end - i_token) & (_spread(listed, o_token).to(gl.uint32) < pages)
    if start is not None:
        m_live &= o_token >= start - i_token
    return m_live


@gluon.jit
def _fetch(
    tile: gl.shared_memory_descriptor,
    first_rows: gl.tensor,
    i_token: gl.tensor,
    listed: gl.tuple,
    mask: gl.tensor,
    page_stride: gl.tensor,
    SLOT_STRIDE: gl.constexpr,
    PAGE: gl.constexpr,
) -> None:
    """Start to copy a tile of K or V, with zeros where it is masked. `first_rows` point into page 0."""
    LAYOUT: gl.constexpr = first_rows.type.layout
    runs: gl.tuple = ()
    for i_run in gl.static_range(len(listed)):
        slot = ((i_token.to(gl.uint32) // RUN + i_run) % (PAGE // RUN) * RUN).to(gl.int64)
        runs += (listed[i_run].to(gl.int64) * page_stride + slot * SLOT_STRIDE,)
    o_token = _offsets(tile.shape[1], 1, LAYOUT)
    # Each of a thread's rows lies a constant step from its first.
    o_step = (o_token % RUN // _rows_a_pass(LAYOUT) * _rows_a_pass(LAYOUT)).to(gl.int64) * SLOT_STRIDE
    async_copy.async_copy_global_to_shared(tile, first_rows + _spread(runs, o_token) + o_step, mask)
    async_copy.commit_group()


@gluon.jit
def _fetch_nothing() -> None:
    """Stand in for K's and V's copies, since the waits count groups."""
    async_copy.commit_group()
    async_copy.commit_group()


@gluon.jit
def _hold_query(query: gl.shared_memory_descriptor) -> gl.tensor:
    """Move q into registers, as `[warp, channel, head]`, while K is still on its way."""
    WARPS: gl.constexpr = gl.num_warps()
    if query.dtype == gl.float32:
        FMA: gl.constexpr = gl.BlockedLayout(
            [1, 1, 4, 1], [1, 32 // _DOT_LANES, _DOT_LANES, 1], [WARPS, 1, 1, 1], [2, 1, 3, 0]
        )
        held = query.permute([0, 2, 1]).load(gl.SliceLayout(1, FMA))
    else:
        MMA: gl.constexpr = _result_layout(WARPS, query.shape[2], query.dtype)
        held = query.permute([0, 2, 1]).load(gl.DotOperandLayout(1, MMA, 2))
    return held


@gluon.jit
def _partial_products(query: gl.tensor, keys: gl.shared_memory_descriptor) -> gl.tensor:
    """Return q·k over each warp's channels, as `[warp, head, token]`."""
    PARENT: gl.constexpr = query.type.layout.parent
    if keys.dtype == gl.float32:
        products = gl.sum(keys.load(gl.SliceLayout(3, PARENT))[:, :, :, None] * query[:, None, :, :], 2)
    else:
        # Tokens take the instruction's 16 rows and heads its 8 columns, which halves the padding of a small group.
        zeros = gl.full([keys.shape[0], keys.shape[1], query.shape[2]], 0, gl.float32, PARENT)
        products = mma_v2(keys.load(gl.DotOperandLayout(0, PARENT, 2)), query, zeros)
    return products.permute(0, 2, 1)


@gluon.jit
def _add_values(
    weighted: gl.tensor, weights: gl.shared_memory_descriptor, values: gl.shared_memory_descriptor
) -> gl.tensor:
    """Add a tile's weighted values to the `[warp, channel, head]` sums."""
    RESULT: gl.constexpr = weighted.type.layout
    by_channel, by_head = values.permute([0, 2, 1]), weights.permute([1, 0])
    if values.dtype == gl.float32:
        FMA: gl.constexpr = RESULT.parent
        weight = by_head.load(gl.SliceLayout(0, gl.SliceLayout(1, FMA)))[None, :, :][:, None, :, :]
        weighted += gl.sum(by_channel.load(gl.SliceLayout(3, FMA))[:, :, :, None] * weight, 2)
    else:
        weight = by_head.load(gl.SliceLayout(0, gl.DotOperandLayout(1, RESULT, 2)))[None, :, :]
        weight = weight.broadcast_to([values.shape[0], by_head.shape[0], by_head.shape[1]])
        weighted = mma_v2(by_channel.load(gl.DotOperandLayout(0, RESULT, 2)), weight, weighted)
    return weighted


@gluon.jit(do_not_specialize=["window", "pages", "table_width", "table_stride"])
def attend_kernel(
    q: gl.tensor,
    k: gl.tensor,
    v: gl.tensor,
    table: gl.tensor,
    lengths: gl.tensor,
    out: gl.tensor,
    lse: gl.tensor,
    sums: gl.tensor,
    stats: gl.tensor,
    scale: gl.tensor,
    window: gl.tensor,
    soft_cap: gl.tensor,
    pages: gl.tensor,
    table_width: gl.tensor,
    table_stride: gl.tensor,
    lengths_stride: gl.tensor,
    q_strides: gl.tuple,
    k_strides: gl.tuple,
    v_strides: gl.tuple,
    out_strides: gl.tuple,
    KV_HEADS: gl.constexpr,
    GROUP: gl.constexpr,
    DIM: gl.constexpr,
    PAGE: gl.constexpr,
    BLOCK_GROUP: gl.constexpr,
    BLOCK_TOKENS: gl.constexpr,
    BLOCK_DIM: gl.constexpr,
    K_SLOT_STRIDE: gl.constexpr,
    V_SLOT_STRIDE: gl.constexpr,
    STAGES: gl.constexpr,
    OVERLAP: gl.constexpr,
) -> None:
    gl.static_assert(OVERLAP)
    DTYPE: gl.constexpr = q.dtype.element_ty
    ITEM: gl.constexpr = DTYPE.primitive_bitwidth // 8
    WARPS: gl.constexpr = gl.num_warps()
    CHANNELS: gl.constexpr = BLOCK_DIM // WARPS
    RUNS: gl.constexpr = BLOCK_TOKENS // RUN
    COPY: gl.constexpr = _copy_layout(WARPS, CHANNELS, 16 // ITEM)
    PARTS: gl.constexpr = _softmax_layout(WARPS, BLOCK_GROUP, BLOCK_TOKENS)
    SCORES: gl.constexpr = gl.SliceLayout(0, PARTS)
    RESULT: gl.constexpr = _result_layout(WARPS, CHANNELS, DTYPE)
    TILE: gl.constexpr = _swizzled(CHANNELS, 4 * _DOT_LANES if ITEM == 4 else 8, ITEM, 3)

    query = gl.allocate_shared_memory(DTYPE, [WARPS, BLOCK_GROUP, CHANNELS], TILE)
    keys = gl.allocate_shared_memory(DTYPE, [STAGES, WARPS, BLOCK_TOKENS, CHANNELS], TILE)
    values = gl.allocate_shared_memory(DTYPE, [STAGES, WARPS, BLOCK_TOKENS, CHANNELS], TILE)
    parts = gl.allocate_shared_memory(
        gl.float32, [WARPS, BLOCK_GROUP, BLOCK_TOKENS], gl.SwizzledSharedLayout(8, 2, BLOCK_TOKENS // 8, [2, 1, 0])
    )
    weights = gl.allocate_shared_memory(DTYPE, [BLOCK_GROUP, BLOCK_TOKENS], _swizzled(BLOCK_TOKENS, 8, ITEM, 2))
    decays = gl.allocate_shared_memory(gl.float32, [BLOCK_GROUP], gl.SwizzledSharedLayout(1, 1, 1, [0]))

    i_sequence = (gl.program_id(0) // KV_HEADS).to(gl.int64)
    i_kv_head = (gl.program_id(0) % KV_HEADS).to(gl.int64)
    i_split, splits = gl.program_id(1), gl.num_programs(1)
    i_group = gl.program_id(2) * BLOCK_GROUP if GROUP > BLOCK_GROUP else 0
    i_head = i_kv_head * GROUP + i_group
    step = splits * BLOCK_TOKENS
    capacity = table_width * PAGE
    o_dim = _offsets(WARPS, 0, COPY) * CHANNELS + _offsets(CHANNELS, 2, COPY)
    o_token, o_group = _offsets(BLOCK_TOKENS, 1, COPY), _offsets(BLOCK_GROUP, 1, COPY)
    o_slot = (o_token % _rows_a_pass(COPY)).to(gl.int64)
    table += i_sequence * table_stride
    q += i_sequence * q_strides[0] + (i_head + o_group) * q_strides[1] + o_dim
    k += i_kv_head * k_strides[2] + o_slot * K_SLOT_STRIDE + o_dim
    v += i_kv_head * v_strides[2] + o_slot * V_SLOT_STRIDE + o_dim

    # Nothing above touches memory, so it may overlap the launch before this one.
    gdc_wait()
    end = gl.minimum(gl.maximum(gl.load(lengths + i_sequence * lengths_stride), 0), capacity)
    start: gl.tensor = None if window is None else gl.maximum(end - window, 0)
    first = i_split * BLOCK_TOKENS
    if window is not None:
        first += start // BLOCK_TOKENS * BLOCK_TOKENS
    # Splits take tiles in turn, and this look-up is bounded by the table, so it need not wait for the length.
    looked_up = _look_up(table, first, step, capacity, PAGE, RUNS)
    gdc_launch_dependents()
    async_copy.async_copy_global_to_shared(query, q, (i_group + o_group < GROUP) & (o_dim < DIM))
    async_copy.commit_group()
    queue: gl.tuple = ()
    for i_stage in gl.static_range(STAGES):
        i_ahead = first + i_stage * step
        listed = _pick(looked_up, i_stage, RUNS)
        queue += listed
        if i_stage == 0 or i_ahead < end:
            mask = _is_live(o_token, i_ahead, listed, start, end, pages) & (o_dim < DIM)
            _fetch(keys.index(i_stage), k, i_ahead, listed, mask, k_strides[0], K_SLOT_STRIDE, PAGE)
            _fetch(values.index(i_stage), v, i_ahead, listed, mask, v_strides[0], V_SLOT_STRIDE, PAGE)
        else:
            _fetch_nothing()

    peak = gl.full([BLOCK_GROUP], LOWEST, gl.float32, gl.SliceLayout(1, SCORES))
    total = gl.zeros_like(peak)
    weighted = gl.zeros([WARPS, CHANNELS, BLOCK_GROUP], gl.float32, RESULT)
    o_score = gl.arange(0, BLOCK_TOKENS, gl.SliceLayout(0, SCORES))[None, :]
    async_copy.wait_group(2 * STAGES)
    held_query = _hold_query(query)
    stage, i_pick = 0, STAGES
    for i_token in range(first, end, step):
        i_next = i_token + STAGES * step
        if i_pick == 32 // RUNS:
            looked_up, i_pick = _look_up(table, i_next, step, end, PAGE, RUNS), 0
        upcoming = _pick(looked_up, i_pick, RUNS)
        m_live = _is_live(o_score, i_token, queue[:RUNS], start, end, pages)

        async_copy.wait_group(2 * STAGES - 1)
        parts.store(_partial_products(held_query, keys.index(stage)))
        tile_weights, decay, peak = weigh(gl.sum(parts.load(PARTS), 0), m_live, peak, scale, soft_cap)
        weights.store(tile_weights.to(DTYPE))
        decays.store(decay)
        total = total * decay + gl.sum(tile_weights, 1)

        async_copy.wait_group(2 * STAGES - 2)
        weighted *= decays.load(_along(RESULT, 2))[None, :][:, None, :]
        weighted = _add_values(weighted, weights, values.index(stage))

        if i_next < end:
            m_next = _is_live(o_token, i_next, upcoming, None, end, pages) & (o_dim < DIM)
            _fetch(keys.index(stage), k, i_next, upcoming, m_next, k_strides[0], K_SLOT_STRIDE, PAGE)
            _fetch(values.index(stage), v, i_next, upcoming, m_next, v_strides[0], V_SLOT_STRIDE, PAGE)
        else:
            _fetch_nothing()
        queue = queue[RUNS:] + upcoming
        stage, i_pick = (stage + 1) % STAGES, i_pick + 1
    # A share with no tokens has skipped the loop, and its copies must land before their memory is used again.
    async_copy.wait_group(0)

    i_row = i_sequence * KV_HEADS * GROUP + i_head
    o_stat = gl.arange(0, BLOCK_GROUP, gl.SliceLayout(1, SCORES))
    o_head = _offsets(BLOCK_GROUP, 2, RESULT)
    o_channel = _offsets(CHANNELS, 1, RESULT)
    o_lane = _offsets(WARPS, 0, RESULT) * CHANNELS + o_channel % 8
    m_stat, m_head = i_group + o_stat < GROUP, i_group + o_head < GROUP
    if sums is None:
        weighted *= gl.convert_layout(normaliser(total), _along(RESULT, 2))[None, :][:, None, :]
        out += i_sequence * out_strides[0] + (i_head + o_group) * out_strides[1] + o_dim
        result = gl.convert_layout(weighted.to(DTYPE).permute(0, 2, 1), COPY)
        gl.store(out, result, mask=(i_group + o_group < GROUP) & (o_dim < DIM))
        if lse is not None:
            gl.store(lse + i_row + o_stat, log_sum_exp(peak, total), mask=m_stat)
    else:
        sums += ((i_row + o_head) * splits + i_split) * BLOCK_DIM
        if ITEM == 4:
            gl.store(sums + _offsets(WARPS, 0, RESULT) * CHANNELS + o_channel, weighted, mask=m_head)
        else:
            gl.store(sums + o_lane + o_channel // 8 * 8, weighted, mask=m_head)
        stats += 2 * (i_row + o_stat) * splits + i_split
        gl.store(stats, peak, mask=m_stat)
        gl.store(stats + splits, total, mask=m_stat)


@gluon.jit
def merge_kernel(
    sums: gl.tensor,
    stats: gl.tensor,
    out: gl.tensor,
    lse: gl.tensor,
    out_strides: gl.tuple,
    HEADS: gl.constexpr,
    DIM: gl.constexpr,
    SPLITS: gl.constexpr,
    BLOCK_DIM: gl.constexpr,
    SLICE: gl.constexpr,
    SPREAD: gl.constexpr,
    OVERLAP: gl.constexpr,
) -> None:
    gl.static_assert(OVERLAP)
    if SPREAD:
        # These programs are placed while the attention's still run, and would crowd onto the few idle multiprocessors.
        # Holding shared memory lets only three fit on each.
        ballast = gl.allocate_shared_memory(gl.uint8, [64 * 1024], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    LAYOUT: gl.constexpr = _merge_layout(gl.num_warps(), SPLITS, SLICE)
    i_row = gl.program_id(0).to(gl.int64)
    o_split = gl.arange(0, SPLITS, gl.SliceLayout(1, LAYOUT))
    o_dim = gl.program_id(1) * SLICE + gl.arange(0, SLICE, gl.SliceLayout(0, LAYOUT))
    stats += 2 * i_row * SPLITS + o_split
    sums += (i_row * SPLITS + o_split[:, None]) * BLOCK_DIM + o_dim[None, :]
    out += i_row // HEADS * out_strides[0] + i_row % HEADS * out_strides[1] + o_dim
    gdc_launch_dependents()
    gdc_wait()
    weighted, peak, total = merge(gl.load(sums), gl.load(stats)[:, None], gl.load(stats + SPLITS)[:, None])
    gl.store(out, weighted * normaliser(total), mask=o_dim < DIM)
    if lse is not None:
        gl.store(lse + i_row + 0 * o_dim, log_sum_exp(peak, total), mask=o_dim == 0)
    if SPREAD:
        ballast._keep_alive()
