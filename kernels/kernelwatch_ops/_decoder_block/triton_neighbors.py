"""Build the neighbour map through a hash table, and sort it into tiles for the masked convolution."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import torch
import triton
import triton.language as tl

from .._device import card_of
from .._integers import cdiv, next_power_of_2
from .._launch import launch
from .triton_common import await_earlier_kernels

# A whole wavefront on AMD. With one warp a program, a probe loop waits only for its own longest chain.
_PROBES = 64
_SLOTS_PER_VOXEL = 4
_KEYS = 256


@triton.jit
def _point(batch: tl.tensor, x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    o_axis = tl.arange(0, 4)[None, :]
    return tl.where(o_axis == 0, batch, tl.where(o_axis == 1, x, tl.where(o_axis == 2, y, z)))


@triton.jit
def _load_points(coords: tl.tensor, rows: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.load(coords + rows.to(tl.int64)[:, None] * 4 + tl.arange(0, 4)[None, :], mask=mask[:, None], other=-1)


@triton.jit
def _on_every_axis(holds: tl.tensor) -> tl.tensor:
    return tl.min(holds.to(tl.int32), axis=1) > 0


@triton.jit
def _inside(points: tl.tensor, size_x: tl.tensor, size_y: tl.tensor, size_z: tl.tensor) -> tl.tensor:
    return _on_every_axis((points >= 0) & (points <= _point(0x7FFFFFFF, size_x - 1, size_y - 1, size_z - 1)))


@triton.jit
def _hash(points: tl.tensor) -> tl.tensor:
    mixed = tl.sum(points * _point(0x2545F491, 0x5BD1E995, 0x27D4EB2F, 0x165667B1), axis=1).to(tl.uint32)
    mixed = (mixed ^ (mixed >> 15)) * 0x2C1B3C6D
    return (mixed ^ (mixed >> 13)).to(tl.int64)


@triton.jit(do_not_specialize=["voxels", "size_x", "size_y", "size_z"])
def _insert_voxels_kernel(
    coords: tl.tensor,
    slots: tl.tensor,
    voxels: tl.tensor,
    size_x: tl.tensor,
    size_y: tl.tensor,
    size_z: tl.tensor,
    last_slot: tl.tensor,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    # A slot holds a row, and the row's coordinates are its key: no grid is too large for that.
    o_row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    await_earlier_kernels(OVERLAP)
    points = _load_points(coords, o_row, o_row < voxels)
    m_pending = _inside(points, size_x, size_y, size_z)
    o_slot = _hash(points) & last_slot
    while tl.max(m_pending.to(tl.int32)) > 0:
        # The swap takes no mask, so finished lanes expect a value that no slot holds.
        holder = tl.atomic_cas(slots + o_slot, tl.where(m_pending, -1, -2), o_row, sem="relaxed")
        m_taken = m_pending & (holder >= 0)
        m_repeat = m_taken & _on_every_axis(_load_points(coords, holder, m_taken) == points)
        # Of a voxel listed twice the first row wins, whichever came here first.
        tl.atomic_min(slots + o_slot, o_row, mask=m_repeat, sem="relaxed")
        m_pending = m_taken & ~m_repeat
        o_slot = (o_slot + 1) & last_slot


@triton.jit(do_not_specialize=["voxels", "size_x", "size_y", "size_z"])
def _look_up_neighbors_kernel(
    coords: tl.tensor,
    slots: tl.tensor,
    table: tl.tensor,
    voxels: tl.tensor,
    size_x: tl.tensor,
    size_y: tl.tensor,
    size_z: tl.tensor,
    last_slot: tl.tensor,
    KERNEL: tl.constexpr,
    DILATION: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    o_row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    i_tap = tl.program_id(1)
    await_earlier_kernels(OVERLAP)
    points = _load_points(coords, o_row, o_row < voxels)
    wanted = points + _point(
        0,
        (i_tap // (KERNEL[1] * KERNEL[2]) - KERNEL[0] // 2) * DILATION[0],
        (i_tap // KERNEL[2] % KERNEL[1] - KERNEL[1] // 2) * DILATION[1],
        (i_tap % KERNEL[2] - KERNEL[2] // 2) * DILATION[2],
    )
    is_middle = i_tap == tl.num_programs(1) // 2
    found = tl.where(is_middle & (o_row < voxels), o_row, -1)
    m_pending = _inside(points, size_x, size_y, size_z) & _inside(wanted, size_x, size_y, size_z) & ~is_middle
    o_slot = _hash(wanted) & last_slot
    while tl.max(m_pending.to(tl.int32)) > 0:
        holder = tl.load(slots + o_slot, mask=m_pending, other=-1)
        m_taken = holder >= 0
        m_match = m_taken & _on_every_axis(_load_points(coords, holder, m_taken) == wanted)
        found = tl.where(m_match, holder, found)
        m_pending = m_taken & ~m_match
        o_slot = (o_slot + 1) & last_slot
    tl.store(table + i_tap.to(tl.int64) * tl.num_programs(0) * BLOCK + o_row, found)


def find_neighbors(
    coords: torch.Tensor, grid: Sequence[int], kernel_size: Sequence[int], dilation: Sequence[int], table: torch.Tensor
) -> None:
    voxels = coords.shape[0]
    taps, padded = table.shape
    capacity = next_power_of_2(_SLOTS_PER_VOXEL * voxels)
    slots = coords.new_full((capacity,), -1)
    sizes = (voxels, *grid, capacity - 1)
    programs = cdiv(voxels, _PROBES)
    launch(_insert_voxels_kernel, (programs, 1, 1), (coords, slots), sizes, BLOCK=_PROBES, num_warps=1)
    launch(
        _look_up_neighbors_kernel,
        (padded // _PROBES, taps, 1),
        (coords, slots, table),
        sizes,
        KERNEL=tuple(kernel_size),
        DILATION=tuple(dilation),
        BLOCK=_PROBES,
        num_warps=1,
    )


@triton.jit
def _sort_keys_kernel(
    table: tl.tensor,
    keys: tl.tensor,
    TAP_ORDER: tl.constexpr,
    TAPS: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Read each row's presence bits as a Gray code: rows that are close in that order differ in few taps."""
    o_row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    padded = tl.num_programs(0).to(tl.int64) * BLOCK
    await_earlier_kernels(OVERLAP)
    key = tl.zeros((BLOCK,), tl.int32)
    for i_bit in tl.static_range(TAPS):
        present = tl.load(table + TAP_ORDER[i_bit] * padded + o_row) >= 0
        key = 2 * key + ((key & 1) ^ present.to(tl.int32))
    tl.store(keys + o_row, key)


@triton.jit(do_not_specialize=["voxels"])
def _list_taps_kernel(
    table: tl.tensor,
    order: tl.tensor,
    sorted_table: tl.tensor,
    taps: tl.tensor,
    counts: tl.tensor,
    rows: tl.tensor,
    voxels: tl.tensor,
    padded: tl.tensor,
    TAPS: tl.constexpr,
    HEIGHT: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    i_tile = tl.program_id(0).to(tl.int64)
    o_lane = tl.arange(0, HEIGHT)
    o_place = i_tile * HEIGHT + o_lane
    await_earlier_kernels(OVERLAP)
    row = tl.load(order + o_place, mask=o_place < voxels, other=-1)
    o_tap = tl.arange(0, 32)
    m_entry = (o_tap < TAPS)[:, None] & (row >= 0)[None, :]
    neighbor = tl.load(table + o_tap.to(tl.int64)[:, None] * padded + row[None, :], mask=m_entry, other=-1)
    m_listed = tl.max(neighbor, axis=1) >= 0
    o_list = i_tile * TAPS + tl.cumsum(m_listed.to(tl.int32)) - 1
    tl.store(sorted_table + o_list[:, None] * HEIGHT + o_lane[None, :], neighbor, mask=m_listed[:, None])
    tl.store(taps + o_list, o_tap, mask=m_listed)
    tl.store(counts + i_tile, tl.sum(m_listed.to(tl.int32)))
    tl.store(rows + o_place, row)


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
    sorted_table: torch.Tensor,
    taps: torch.Tensor,
    counts: torch.Tensor,
    rows: torch.Tensor,
) -> None:
    tap_count, padded = table.shape
    tiles, height = rows.shape
    keys = table.new_empty(padded)
    bits = _tap_order(tuple(kernel_size))
    launch(_sort_keys_kernel, (padded // _KEYS, 1, 1), (table, keys), (), TAP_ORDER=bits, TAPS=tap_count, BLOCK=_KEYS)
    order = keys[:voxels].argsort(stable=True)
    final = sorted_table, taps, counts, rows
    takes_turns = tiles > card_of(table.device).multiprocessors
    listed = [torch.empty_like(tensor) for tensor in final] if takes_turns else final
    launch(_list_taps_kernel, (tiles, 1, 1), (table, order, *listed), (voxels, padded), TAPS=tap_count, HEIGHT=height)
    if takes_turns:
        # With the longest lists first, the short ones fill the gaps and the multiprocessors finish together.
        schedule = listed[2].argsort(descending=True, stable=True)
        for source, target in zip(listed, final, strict=True):
            torch.index_select(source, 0, schedule, out=target)
