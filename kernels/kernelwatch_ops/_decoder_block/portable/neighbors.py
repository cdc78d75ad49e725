"""Build the neighbour map through a hash table."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from ..._runtime.integers import cdiv, next_power_of_2
from ..._runtime.launch import launch
from ..._runtime.overlap import await_earlier_kernels
from .probing import find, load_points, on_every_axis, point, probe_sequence

# A whole wavefront on AMD. With one warp a program, a probe loop waits only for its own longest chain.
_PROBES = 64
_SLOTS_PER_VOXEL = 8


@triton.jit
def _inside(points: tl.tensor, size_x: tl.tensor, size_y: tl.tensor, size_z: tl.tensor) -> tl.tensor:
    return on_every_axis((points >= 0) & (points <= point(0x7FFFFFFF, size_x - 1, size_y - 1, size_z - 1)))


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
    o_row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    await_earlier_kernels(OVERLAP)
    points = load_points(coords, o_row, o_row < voxels)
    m_pending = _inside(points, size_x, size_y, size_z)
    o_slot, step = probe_sequence(points)
    while tl.max(m_pending.to(tl.int32)) > 0:
        slot = slots + (o_slot & last_slot).to(tl.int64)
        # The swap takes no mask, so finished lanes expect a value that no slot holds.
        holder = tl.atomic_cas(slot, tl.where(m_pending, -1, -2), o_row, sem="relaxed")
        m_taken = m_pending & (holder >= 0)
        m_repeat = m_taken & on_every_axis(load_points(coords, holder, m_taken) == points)
        # Of a voxel listed twice the first row wins, whichever came here first.
        tl.atomic_min(slot, o_row, mask=m_repeat, sem="relaxed")
        m_pending = m_taken & ~m_repeat
        o_slot += step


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
    IN_PTX: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    o_row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    await_earlier_kernels(OVERLAP)
    points = load_points(coords, o_row, o_row < voxels)
    m_inside = _inside(points, size_x, size_y, size_z)
    MIDDLE: tl.constexpr = KERNEL[0] * KERNEL[1] * KERNEL[2] // 2
    # The taps along z share most of their hash.
    for i_column in range(tl.program_id(1), KERNEL[0] * KERNEL[1], tl.num_programs(1)):
        along_x = (i_column // KERNEL[1] - KERNEL[0] // 2) * DILATION[0]
        along_y = (i_column % KERNEL[1] - KERNEL[1] // 2) * DILATION[1]
        for i_z in range(KERNEL[2]):
            i_tap = i_column * KERNEL[2] + i_z
            wanted = points + point(0, along_x, along_y, (i_z - KERNEL[2] // 2) * DILATION[2])
            # What is outside the grid was never inserted, so it is not found.
            found = find(coords, slots, last_slot, wanted, m_inside & (i_tap != MIDDLE), IN_PTX)
            found = tl.where((o_row < voxels) & (i_tap == MIDDLE), o_row, found)
            tl.store(table + tl.cast(i_tap, tl.int64) * tl.num_programs(0) * BLOCK + o_row, found)


def find_neighbors(
    coords: torch.Tensor,
    grid: Sequence[int],
    kernel_size: Sequence[int],
    dilation: Sequence[int],
    table: torch.Tensor,
    threads: int,
    on_nvidia: bool,
) -> None:
    """Programs share the taps of their rows only as far as it takes to make so many `threads`."""
    voxels = coords.shape[0]
    padded, columns = table.shape[1], kernel_size[0] * kernel_size[1]
    capacity = next_power_of_2(_SLOTS_PER_VOXEL * voxels)
    slots = coords.new_full((capacity,), -1)
    sizes = (voxels, *grid, capacity - 1)
    programs = cdiv(voxels, _PROBES)
    launch(_insert_voxels_kernel, (programs, 1, 1), (coords, slots), sizes, BLOCK=_PROBES, num_warps=1)
    in_ptx = on_nvidia and coords.data_ptr() % 16 == 0 and capacity <= 2**31
    # Threads that wait for no others can come in larger programs, of which a multiprocessor holds more threads.
    block, warps = (128, 4) if in_ptx else (_PROBES, 1)
    launch(
        _look_up_neighbors_kernel,
        (padded // block, min(columns, cdiv(threads, padded)), 1),
        (coords, slots, table),
        sizes,
        KERNEL=tuple(kernel_size),
        DILATION=tuple(dilation),
        IN_PTX=in_ptx,
        BLOCK=block,
        num_warps=warps,
    )
