"""Sort a neighbour map into tiles for the masked convolution."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import torch
import triton
import triton.language as tl

from ..._runtime.integers import cdiv
from ..._runtime.launch import launch
from ..._runtime.overlap import await_earlier_kernels
from .sort import RUN, merge_runs, store_sorted_run

# Rows are sorted within segments of about this many, so that the tiles at work gather from what the L2 can hold.
_SEGMENT = 2**17
# A segment's tiles, where they are 128 rows tall.
_MOST_RANKED = tl.constexpr(1024)


@triton.jit(do_not_specialize=["voxels"])
def _sort_keys_kernel(
    table: tl.tensor,
    keys: tl.tensor,
    order: tl.tensor,
    voxels: tl.tensor,
    padded: tl.tensor,
    TAP_ORDER: tl.constexpr,
    TAPS: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Read each row's presence bits as a Gray code: rows that are close in that order differ in few taps."""
    o_row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    await_earlier_kernels(OVERLAP)
    key = tl.zeros((BLOCK,), tl.int32)
    for i_bit in tl.static_range(TAPS):
        neighbor = tl.load(table + TAP_ORDER[i_bit] * padded.to(tl.int64) + o_row, mask=o_row < padded)
        key = (key << 1) | (~neighbor >> 31 & 1)
    # From Gray code to rank: each bit becomes the parity of those down to it.
    for i_step in tl.static_range(5):
        key ^= key >> (1 << i_step)
    store_sorted_run(key, keys, order, voxels)


@triton.jit
def _presence(keys: tl.tensor, o_place: tl.tensor, voxels: tl.tensor) -> tl.tensor:
    """Decode sorted keys into a bit for each tap that the row has."""
    key = tl.load(keys + o_place, mask=o_place < voxels, other=0)
    return key ^ (key >> 1)


@triton.jit(do_not_specialize=["voxels"])
def _count_taps_kernel(
    keys: tl.tensor,
    lengths: tl.tensor,
    voxels: tl.tensor,
    TAPS: tl.constexpr,
    HEIGHT: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    o_bit = tl.arange(0, 32)
    await_earlier_kernels(OVERLAP)
    listed = tl.reduce_or(_presence(keys, tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT), voxels), 0)
    tl.store(lengths + tl.program_id(0), tl.sum(tl.where(o_bit < TAPS, listed >> o_bit & 1, 0)))


@triton.jit
def _place_by_length(lengths: tl.tensor, ranked: tl.tensor) -> tl.tensor:
    """Return where this program's tile goes, if the longest lists come first among each `ranked` tiles."""
    i_tile = tl.program_id(0)
    first = i_tile // ranked * ranked
    o_tile = first + tl.arange(0, _MOST_RANKED)
    others = tl.load(lengths + o_tile, mask=o_tile < tl.minimum(first + ranked, tl.num_programs(0)), other=-1)
    own = tl.load(lengths + i_tile)
    return first + tl.sum(((others > own) | ((others == own) & (o_tile < i_tile))).to(tl.int32))


@triton.jit(do_not_specialize=["voxels", "ranked"])
def _list_taps_kernel(
    table: tl.tensor,
    keys: tl.tensor,
    order: tl.tensor,
    lengths: tl.tensor | None,
    sorted_table: tl.tensor,
    taps: tl.tensor,
    counts: tl.tensor,
    rows: tl.tensor,
    voxels: tl.tensor,
    padded: tl.tensor,
    ranked: tl.tensor,
    TAP_BITS: tl.constexpr,
    TAPS: tl.constexpr,
    HEIGHT: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    o_lane = tl.arange(0, HEIGHT)
    await_earlier_kernels(OVERLAP)
    i_tile = (tl.program_id(0) if lengths is None else _place_by_length(lengths, ranked)).to(tl.int64)
    o_place = tl.program_id(0) * HEIGHT + o_lane
    row = tl.load(order + o_place, mask=o_place < voxels, other=-1)
    presence = _presence(keys, o_place, voxels)
    listed = tl.reduce_or(presence, 0)
    # A thread keeps to one row, and starts all its scattered reads before it waits for any.
    neighbors: tl.tuple = ()
    for i_tap in tl.static_range(TAPS):
        m_present = presence >> TAP_BITS[i_tap] & 1 > 0
        neighbors += (tl.load(table + tl.cast(i_tap, tl.int64) * padded + row, mask=m_present, other=-1),)
    # Lane n keeps the nth listed tap, so that one store writes them all.
    count, own_tap = 0, o_lane
    for i_tap in tl.static_range(TAPS):
        is_listed = listed >> TAP_BITS[i_tap] & 1
        tl.store(sorted_table + (i_tile * TAPS + count) * HEIGHT + o_lane, neighbors[i_tap], mask=is_listed > 0)
        own_tap = tl.where(o_lane == count, i_tap, own_tap)
        count += is_listed
    tl.store(taps + i_tile * TAPS + o_lane, own_tap, mask=o_lane < count)
    tl.store(counts + i_tile, count)
    tl.store(rows + i_tile * HEIGHT + o_lane, row)


@cache
def _tap_order(kernel_size: tuple[int, ...]) -> tuple[int, ...]:
    """Order the key's bits: edges, corners, then faces, each beside its opposite.

    On a surface those tell most about its direction, so tiles list fewer taps than with the taps in their own order.
    """
    axes_moved = [sum(moves) for moves in product(*([i != size // 2 for i in range(size)] for size in kernel_size))]
    last = len(axes_moved) - 1
    return tuple(sorted(range(last + 1), key=lambda tap: ((2, 3, 1, 0).index(axes_moved[tap]), min(tap, last - tap))))


def sort_into_tiles(
    table: torch.Tensor,
    voxels: int,
    kernel_size: Sequence[int],
    final: Sequence[torch.Tensor],
    longest_first: bool,
) -> None:
    """`final` is the SortedTiles to fill."""
    tap_count, padded = table.shape
    tiles, _, height = final[0].shape
    segment = cdiv(voxels, cdiv(voxels, _SEGMENT) * RUN) * RUN
    keys, order = table.new_empty(voxels), table.new_empty(voxels)
    tap_order = _tap_order(tuple(kernel_size))
    launch(
        _sort_keys_kernel,
        (cdiv(voxels, RUN), 1, 1),
        (table, keys, order),
        (voxels, padded),
        TAP_ORDER=tap_order,
        TAPS=tap_count,
        BLOCK=RUN,
        num_warps=8,
    )
    keys, order = merge_runs(keys, order, segment)
    lengths = table.new_empty(tiles) if longest_first else None
    if longest_first:
        launch(
            _count_taps_kernel, (tiles, 1, 1), (keys, lengths), (voxels,), TAPS=tap_count, HEIGHT=height, num_warps=1
        )
    sizes = voxels, padded, min(segment // height, _MOST_RANKED.value)
    bits = tuple(map(tap_order[::-1].index, range(tap_count)))
    tensors = table, keys, order, lengths, *final
    launch(_list_taps_kernel, (tiles, 1, 1), tensors, sizes, TAP_BITS=bits, TAPS=tap_count, HEIGHT=height)
