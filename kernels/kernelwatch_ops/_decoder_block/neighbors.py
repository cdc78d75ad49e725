"""The neighbour map: for each voxel and kernel tap, the row of the voxel that the tap looks at."""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import torch

from .._runtime.checks import check_tensor
from .._runtime.replay import replayed
from . import dispatch, torch_path

# The table is padded to whole tiles of the tallest kind, so that kernels read it without a mask.
_TALLEST_TILE = 256
# A coordinate plus a displacement must fit in 32 bits.
_LARGEST_EXTENT = 2**30

Triple = tuple[int, int, int]


class SortedTiles(NamedTuple):
    """The voxels in tiles of similar neighbourhoods, each listing only the taps that one of its rows has."""

    table: torch.Tensor
    """`[tiles, taps, height]`: the neighbours' rows, for each listed tap in turn."""
    taps: torch.Tensor
    """`[tiles, taps]`: the listed taps."""
    counts: torch.Tensor
    """`[tiles]`: how many taps are listed."""
    rows: torch.Tensor
    """`[tiles, height]`: the voxels' own rows, and -1 past the last."""


class NeighborMap:
    """Which voxels each voxel's kernel covers. `neighbor_map` makes one, for all the layers on those voxels."""

    def __init__(self, _table: torch.Tensor, _voxels: int, _kernel_size: Triple, _dilation: Triple) -> None:
        self._table = _table
        self._voxels = _voxels
        self._kernel_size = _kernel_size
        self._dilation = _dilation
        self._sorted: dict[int, SortedTiles] = {}
        self._made_in_capture = _capturing(_table)

    @property
    def indices(self) -> torch.Tensor:
        """int32 `[voxels, taps]`: the neighbour's row, or -1 where there is none. A view, not to be written to."""
        return self._table[:, : self._voxels].T

    @property
    def kernel_size(self) -> Triple:
        return self._kernel_size

    @property
    def dilation(self) -> Triple:
        return self._dilation

    def __repr__(self) -> str:
        return (
            f"NeighborMap(voxels={self._voxels}, kernel_size={self._kernel_size}, dilation={self._dilation}, "
            f"device={self._table.device})"
        )

    def _sorted_tiles(self, height: int) -> SortedTiles:
        if height in self._sorted:
            return self._sorted[height]
        made = SortedTiles(*_sorted_into_tiles(self._table, self._voxels, self._kernel_size, height))
        # What is launched during a capture holds nothing until the graph replays, so an older map must not keep it.
        if self._made_in_capture or not _capturing(self._table):
            self._sorted[height] = made
        return made


def neighbor_map(
    coords: torch.Tensor,
    spatial_shape: Sequence[int],
    kernel_size: int | Sequence[int] = 3,
    dilation: int | Sequence[int] = 1,
    *,
    validate: bool = False,
) -> NeighborMap:
    """Find each voxel's neighbours within its own batch entry, on the device that holds `coords`.

    Args:
        coords: int32 `[voxels, 4]`, distinct rows of (batch, x, y, z). A voxel outside the grid, or with a negative
            batch index, has no neighbours and is nobody's neighbour.
        spatial_shape: The grid's size along x, y and z.
        kernel_size: One odd number, or one for each axis.
        dilation: One number, or one for each axis.
        validate: Raise if a voxel is outside the grid or listed twice. This waits for the device.
    """
    check_tensor("coords", coords, ("voxels", 4), (torch.int32,))
    if not isinstance(spatial_shape, tuple | list):
        raise TypeError(f"spatial_shape must be a tuple or list of three integers, not {type(spatial_shape).__name__}")
    grid = per_axis("spatial_shape", spatial_shape)
    sizes, steps = per_axis("kernel_size", kernel_size), per_axis("dilation", dilation)
    if math.prod(sizes) % 2 == 0:
        raise ValueError(f"kernel_size must be odd, so that the kernel has a middle, not {kernel_size}")
    if max(sizes) * max(steps) > _LARGEST_EXTENT:
        raise ValueError(f"kernel_size times dilation must be at most 2**30, not {kernel_size} times {dilation}")
    if validate:
        _validate(coords, grid)
    return NeighborMap(_neighbor_table(coords, grid, sizes, steps), coords.shape[0], sizes, steps)


@replayed
def _neighbor_table(coords: torch.Tensor, grid: Triple, sizes: Triple, steps: Triple) -> torch.Tensor:
    voxels = coords.shape[0]
    table = coords.new_empty(math.prod(sizes), (voxels + _TALLEST_TILE - 1) // _TALLEST_TILE * _TALLEST_TILE)
    if voxels:
        dispatch.find_neighbors(coords.contiguous(), grid, sizes, steps, table)
    return table


@replayed
def _sorted_into_tiles(table: torch.Tensor, voxels: int, kernel_size: Triple, height: int) -> tuple[torch.Tensor, ...]:
    taps, tiles, new = table.shape[0], (voxels + height - 1) // height, table.new_empty
    made = new(tiles, taps, height), new(tiles, taps), new(tiles), new(tiles, height)
    dispatch.sort_into_tiles(table, voxels, kernel_size, *made)
    return made


def per_axis(name: str, value: int | Sequence[int]) -> Triple:
    values = value if isinstance(value, Sequence) else (value, value, value)
    if len(values) != 3:
        raise ValueError(f"{name} must have three entries, for x, y and z, not {value!r}")
    try:
        x, y, z = map(operator.index, values)
    except TypeError:
        raise TypeError(f"{name} must be made of integers, not {value!r}") from None
    if min(x, y, z) < 1 or max(x, y, z) > _LARGEST_EXTENT:
        raise ValueError(f"{name} must be from 1 to 2**30, not {value!r}")
    return x, y, z


def _validate(coords: torch.Tensor, grid: Triple) -> None:
    outside = coords[~torch_path.inside(coords, grid)]
    if len(outside):
        raise ValueError(f"coords holds {outside[0].tolist()}, which is outside the grid {list(grid)}")
    distinct, counts = coords.cpu().unique(dim=0, return_counts=True)
    if len(distinct) < len(coords):
        raise ValueError(f"coords holds {distinct[counts > 1][0].tolist()} more than once")


def _capturing(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda and not torch.compiler.is_compiling() and torch.cuda.is_current_stream_capturing()
