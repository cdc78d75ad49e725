"""The order in which the masked convolution takes the voxels."""

import pytest
import torch

from kernelwatch_ops import NeighborMap

pytest.importorskip("triton")

from kernelwatch_ops._decoder_block.portable import sort, tiles


def stable_order(keys, segment):
    return (keys + (torch.arange(len(keys)) // segment << 32)).argsort(stable=True)


@pytest.mark.parametrize("highest", [5, 2**31 - 1])
@pytest.mark.parametrize(("runs", "runs_a_segment"), [(2, 2), (2.01, 3), (4.5, 5), (4.1, 3)])
def test_merging_is_a_stable_sort_of_each_segment(triton_device, highest, runs, runs_a_segment):
    segment = runs_a_segment * sort.RUN
    keys = torch.randint(highest + 1, (int(runs * sort.RUN),))
    keys[::7], keys[::11] = highest, 0
    given, wanted = stable_order(keys, sort.RUN), stable_order(keys, segment)
    merged, order = sort.merge_runs(*(each.to(triton_device, torch.int32) for each in (keys[given], given)), segment)
    assert order.tolist() == wanted.tolist()
    assert merged.tolist() == keys[wanted].tolist()


@pytest.mark.parametrize(
    ("voxels", "kernel"),
    [
        (530, (3, 3, 3)),
        (70, (31, 1, 1)),
        pytest.param(131_072, (3, 3, 3), marks=pytest.mark.gpu),
        pytest.param(100_003, (1, 31, 1), marks=pytest.mark.gpu),
    ],
)
def test_rows_are_in_gray_code_order_and_list_the_taps_that_they_have(triton_device, voxels, kernel):
    tap_order = tiles._tap_order(kernel)
    table = torch.randint(-voxels, voxels, (len(tap_order), voxels + -voxels % 256)).clamp(min=-1).int()
    # The highest key, which the places past the last voxel have too.
    table[:, ::9], table[tap_order[0], ::9] = -1, 0
    made = NeighborMap(table.to(triton_device), voxels, kernel, (1, 1, 1))._sorted_tiles(128)
    listed, taps, counts, rows = (each.cpu() for each in made)

    bits = (table[tap_order, :voxels] >= 0).cumsum(0) % 2
    keys = (bits << torch.arange(len(bits)).flip(0)[:, None]).sum(0)
    wanted = torch.cat([stable_order(keys, voxels), torch.full((-voxels % 128,), -1)]).view(-1, 128)
    assert sorted(rows.tolist()) == sorted(wanted.tolist())
    for tile, count in enumerate(counts):
        neighbors = table[:, rows[tile]].where(rows[tile] >= 0, -1)
        present = (neighbors >= 0).any(1)
        assert taps[tile, :count].tolist() == present.nonzero().flatten().tolist()
        assert torch.equal(listed[tile, :count], neighbors[present])
