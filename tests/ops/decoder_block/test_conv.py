from itertools import product

import pytest
import torch
from torch.nn import functional

from kernelwatch_ops import NeighborMap, neighbor_map, submanifold_conv3d
from kernelwatch_ops._decoder_block import dispatch
from kernelwatch_ops._runtime.device import HAS_TRITON

GRID = (5, 6, 4)
# The interpreter takes its time over each tap, so tests that are not about the taps have three.
LINE = (1, 1, 3)
BOUND = {torch.float16: 2e-3, torch.bfloat16: 1.6e-2, torch.float32: 1e-5}
each_algorithm = pytest.mark.parametrize("algorithm", ["implicit", "masked"])


@pytest.fixture(params=[16, 64, 128])
def channels(request, monkeypatch):
    """On Hopper each count takes another kernel, the last only because a scene is no longer held to be small."""
    if request.param == 128:
        monkeypatch.setattr(dispatch, "_one_round_height", lambda *_: 0)
    return request.param


def scattered(device, voxels=70, grid=GRID, batch=2):
    cells = torch.randperm(batch * grid[0] * grid[1] * grid[2])[:voxels]
    return torch.stack(torch.unravel_index(cells, (batch, *grid)), dim=1).to(device, torch.int32)


def draw(coords, channels=16, out_channels=16, kernel=(3, 3, 3), dtype=torch.float16):
    shapes = (len(coords), channels), (out_channels, *kernel, channels), (out_channels,)
    return [torch.randn(shape, device=coords.device).to(dtype) for shape in shapes]


def by_dictionary(coords, kernel=(3, 3, 3), dilation=(1, 1, 1)):
    rows = {tuple(point): row for row, point in enumerate(coords.tolist())}
    moves = list(product(*([(i - k // 2) * d for i in range(k)] for k, d in zip(kernel, dilation, strict=True))))
    return [[rows.get((b, x + i, y + j, z + k), -1) for i, j, k in moves] for b, x, y, z in coords.tolist()]


def by_dense_conv(coords, feats, weight, bias=None, grid=GRID, dilation=(1, 1, 1)):
    cells = tuple(coords.cpu().long().T)
    feats, weight, bias = (None if tensor is None else tensor.cpu().double() for tensor in (feats, weight, bias))
    volume = feats.new_zeros(2, *grid, feats.shape[1]).index_put(cells, feats)
    dense = functional.conv3d(volume.movedim(4, 1), weight.movedim(4, 1), bias, padding="same", dilation=dilation)
    return dense.movedim(1, 4)[cells]


def assert_near(found, wanted, bound=None):
    bound = bound or BOUND[found.dtype]
    found, wanted = (tensor.detach().cpu().double() for tensor in (found, wanted))
    torch.testing.assert_close(found, wanted, rtol=bound, atol=bound * wanted.square().mean().sqrt().item())


def check_both_passes(coords, tensors, algorithm, grid=GRID, dilation=(1, 1, 1)):
    feats, weight, *bias = (tensor.requires_grad_() for tensor in tensors)
    neighbors = neighbor_map(coords, grid, weight.shape[1:4], dilation)
    out = submanifold_conv3d(feats, neighbors, weight, *bias, algorithm=algorithm)
    wide = [tensor.detach().cpu().double().requires_grad_() for tensor in tensors]
    expected = by_dense_conv(coords, *wide, grid=grid, dilation=dilation)
    assert out.dtype == feats.dtype
    assert_near(out, expected)
    d_out = torch.randn_like(out)
    gradients = torch.autograd.grad(out, tensors, d_out), torch.autograd.grad(expected, wide, d_out.cpu().double())
    for found, wanted in zip(*gradients, strict=True):
        assert_near(found, wanted)


@pytest.mark.parametrize(("kernel", "dilation"), [((3, 1, 3), (1, 1, 2)), ((1, 5, 1), (4, 1, 1))])
def test_map_matches_a_dictionary(device, kernel, dilation):
    coords = scattered(device, 100)
    neighbors = neighbor_map(coords, GRID, kernel, dilation, validate=True)
    assert isinstance(neighbors, NeighborMap)
    assert (neighbors.kernel_size, neighbors.dilation) == (kernel, dilation)
    assert neighbors.indices.dtype == torch.int32
    assert neighbors.indices.tolist() == by_dictionary(coords, kernel, dilation)


@pytest.mark.gpu
@pytest.mark.parametrize("offset", [0, 1])
def test_map_of_a_scene_whose_voxels_collide_in_the_table(offset):
    """Off a 16-byte boundary, the coordinates are compared by the portable loop."""
    grid = (40, 40, 40)
    coords = scattered("cpu", 2**15, grid)
    moved = torch.empty(coords.numel() + offset, dtype=torch.int32, device="cuda")[offset:].view(-1, 4).copy_(coords)
    assert torch.equal(neighbor_map(moved, grid).indices.cpu(), neighbor_map(coords, grid).indices)


def test_map_of_a_grid_with_more_than_2_to_the_64_cells(device):
    far = 2**30 - 1
    points = [[2**31 - 1, far, far, far], [2**31 - 1, far, far - 1, far], [15, far, far, far], [0, 0, 0, 0]]
    coords = torch.tensor(points, dtype=torch.int32, device=device).T.contiguous().T
    assert neighbor_map(coords, (2**30,) * 3, (1, 3, 1)).indices.tolist() == by_dictionary(coords, (1, 3, 1))


def test_voxels_outside_the_grid_are_alone_and_the_first_of_a_repeat_wins(device):
    points = [[0, 0, 0, 3], [0, 0, 0, 4], [0, 0, 0, 2], [0, 0, 0, 2], [-1, 0, 0, 0], [-1, 0, 0, 1], [0, 0, 0, -(2**31)]]
    coords = torch.tensor(points, dtype=torch.int32, device=device)
    assert neighbor_map(coords, GRID, (1, 1, 3)).indices.tolist() == [
        [2, 0, -1],
        [-1, 1, -1],
        [-1, 2, 0],
        [-1, 3, 0],
        [-1, 4, -1],
        [-1, 5, -1],
        [-1, 6, -1],
    ]
    with pytest.raises(ValueError, match=r"^coords holds \[0, 0, 0, 4\], which is outside"):
        neighbor_map(coords, GRID, validate=True)
    with pytest.raises(ValueError, match=r"^coords holds \[0, 0, 0, 2\] more than once"):
        neighbor_map(coords[2:4], GRID, validate=True)


@each_algorithm
def test_both_passes_without_bias(device, algorithm):
    coords = scattered(device)
    check_both_passes(coords, draw(coords, kernel=(3, 1, 1))[:2], algorithm)


@each_algorithm
def test_both_passes_with_odd_channels_and_a_dilated_flat_kernel(device, algorithm):
    coords = scattered(device)
    check_both_passes(coords, draw(coords, 19, 35, (5, 1, 1), torch.float32), algorithm, dilation=(2, 1, 1))


def test_more_tiles_than_the_interpreter_has_multiprocessors_sorted_in_segments(device, monkeypatch):
    if HAS_TRITON:
        monkeypatch.setattr("kernelwatch_ops._decoder_block.portable.tiles._SEGMENT", 512)
    coords = scattered(device, 600, grid=(9, 9, 9))
    check_both_passes(coords, draw(coords, kernel=LINE), "masked", grid=(9, 9, 9))


def test_each_segment_starts_with_its_longest_lists_and_loses_no_row(triton_device, monkeypatch):
    monkeypatch.setattr("kernelwatch_ops._decoder_block.portable.tiles._SEGMENT", 512)
    count = 4500 if triton_device.type == "cuda" else 600
    coords = scattered(triton_device, count, grid=(20, 20, 20))
    tiles = neighbor_map(coords, (20, 20, 20), LINE)._sorted_tiles(32)
    assert tiles.rows[tiles.rows >= 0].sort().values.tolist() == list(range(count))
    lengths = [segment.tolist() for segment in tiles.counts.split(512 // 32)]
    assert lengths == [sorted(segment, reverse=True) for segment in lengths]
    assert len(set(lengths[0])) > 1


def test_bias_gradient_beside_a_frozen_weight():
    coords = scattered("cpu")
    feats, weight, bias = draw(coords)
    submanifold_conv3d(feats, neighbor_map(coords, GRID), weight, bias.requires_grad_()).sum().backward()
    assert bias.grad.eq(len(coords)).all()


def test_more_taps_than_the_masked_algorithm_takes():
    coords = scattered("cpu", 40)
    feats, weight, bias = draw(coords, kernel=(3, 3, 5))
    neighbors = neighbor_map(coords, GRID, (3, 3, 5))
    assert_near(submanifold_conv3d(feats, neighbors, weight, bias), by_dense_conv(coords, feats, weight, bias))
    with pytest.raises(ValueError, match=r"^algorithm 'masked' takes up to 31 taps, not 45"):
        submanifold_conv3d(feats, neighbors, weight, algorithm="masked")


@each_algorithm
def test_no_voxels(device, algorithm):
    coords = scattered(device, 0)
    feats, weight, bias = (tensor.requires_grad_() for tensor in draw(coords, 16, 8))
    out = submanifold_conv3d(feats, neighbor_map(coords, GRID, validate=True), weight, bias, algorithm=algorithm)
    assert out.shape == (0, 8)
    out.sum().backward()
    assert feats.grad.shape == (0, 16)
    assert torch.equal(weight.grad, torch.zeros_like(weight))
    assert torch.equal(bias.grad, torch.zeros_like(bias))


@each_algorithm
def test_nan_in_one_voxel_reaches_only_its_neighbours(device, algorithm, channels):
    coords = scattered(device, 30)
    feats, weight, _ = draw(coords, channels, channels, LINE)
    neighbors = neighbor_map(coords, GRID, LINE)
    feats[0] = torch.nan
    out = submanifold_conv3d(feats, neighbors, weight, algorithm=algorithm)
    assert torch.equal(out.isnan().any(1), (neighbors.indices == 0).any(1))


def test_views_are_read_by_their_strides(device, channels):
    coords = scattered(device, 30)
    feats, weight, bias = draw(coords, channels, channels, LINE)
    neighbors = neighbor_map(coords, GRID, LINE)
    expected = by_dense_conv(coords, feats, weight, bias)
    unaligned = torch.full((30, channels + 3), torch.nan, dtype=feats.dtype, device=device)[:, 1:-2].copy_(feats)
    channels_first = weight.movedim(4, 1).contiguous().movedim(1, 4)
    assert_near(submanifold_conv3d(unaligned, neighbors, channels_first, bias.repeat_interleave(2)[::2]), expected)
    assert_near(submanifold_conv3d(feats.T.contiguous().T, neighbors, weight, bias), expected)


@each_algorithm
def test_row_stride_of_2_to_the_30(device, algorithm, channels):
    coords = torch.tensor([[0, 0, 0, z] for z in range(3)], dtype=torch.int32, device=device)
    feats, weight, _ = draw(coords, channels, channels, LINE)
    # Straight from storage, so that the pages in between are never touched.
    storage = torch.UntypedStorage(2 * (2**31 + channels), device=device)
    far_apart = feats.new_zeros(0).set_(storage, 0, feats.shape, (2**30, 1)).copy_(feats)
    neighbors = neighbor_map(coords, GRID, LINE)

    def both_passes(rows):
        leaves = rows.detach().requires_grad_(), weight.requires_grad_()
        out = submanifold_conv3d(leaves[0], neighbors, weight, algorithm=algorithm)
        return out, *torch.autograd.grad(out, leaves, rows)

    torch.testing.assert_close(both_passes(far_apart), both_passes(feats), rtol=0, atol=0)


def test_a_map_from_inference_mode_serves_for_training(device):
    coords = scattered(device, 20)
    feats, weight, _ = draw(coords, kernel=LINE)
    with torch.inference_mode():
        neighbors = neighbor_map(coords, GRID, LINE)
        submanifold_conv3d(feats, neighbors, weight, algorithm="masked")
    submanifold_conv3d(feats.requires_grad_(), neighbors, weight, algorithm="masked").sum().backward()
    assert_near(feats.grad, torch.autograd.grad(by_dense_conv(coords, feats, weight).sum(), feats)[0])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("coords", torch.zeros(3, 4, dtype=torch.int64)),
        ("coords", torch.zeros(3, 3, dtype=torch.int32)),
        ("spatial_shape", (1, 16, 8, 8, 8)),
        ("spatial_shape", 8),
        ("spatial_shape", (8, 0, 8)),
        ("spatial_shape", (8.0, 8, 8)),
        ("kernel_size", 2),
        ("kernel_size", (3, 3, 4)),
        ("kernel_size", -3),
        ("dilation", 0),
        ("dilation", "1"),
    ],
)
def test_a_wrong_map_argument_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must"):
        neighbor_map(**{"coords": scattered("cpu"), "spatial_shape": GRID, name: value})


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("feats", lambda feats: feats.double()),
        ("feats", lambda feats: feats[1:]),
        ("feats", lambda feats: feats.to("meta")),
        ("neighbors", lambda neighbors: neighbors.indices),
        ("weight", lambda weight: weight.float()),
        ("weight", lambda weight: weight.movedim(4, 1)),
        ("weight", lambda weight: weight[:0]),
        ("bias", lambda bias: bias[1:]),
        ("bias", lambda bias: bias.to("meta")),
        ("algorithm", lambda _: "explicit"),
    ],
)
def test_a_wrong_conv_argument_is_named(name, spoil):
    coords = scattered("cpu")
    arguments = dict(zip(("feats", "weight", "bias"), draw(coords), strict=True))
    arguments |= {"neighbors": neighbor_map(coords, GRID), "algorithm": "auto"}
    arguments[name] = spoil(arguments[name])
    with pytest.raises((TypeError, ValueError), match=f"^{name} must"):
        submanifold_conv3d(**arguments)


def test_traces_whole_with_its_map_and_gradients(device):
    coords = scattered(device, 20)
    feats, weight, _ = (tensor.requires_grad_() for tensor in draw(coords, kernel=LINE))

    def twice(feats, weight):
        neighbors = neighbor_map(coords, GRID, LINE)
        once = submanifold_conv3d(feats, neighbors, weight, algorithm="masked")
        return submanifold_conv3d(once, neighbors, weight, algorithm="masked")

    torch.compiler.reset()
    outs = twice(feats, weight), torch.compile(twice, fullgraph=True, backend="aot_eager")(feats, weight)
    eager, traced = ((out, *torch.autograd.grad(out.sum(), (feats, weight))) for out in outs)
    torch.testing.assert_close(traced, eager, rtol=0, atol=0)


@pytest.mark.gpu
@each_algorithm
@pytest.mark.parametrize(
    ("voxels", "channels", "out_channels", "dtype"),
    [
        (1001, 64, 64, torch.float16),
        (5003, 64, 192, torch.bfloat16),
        (17001, 128, 128, torch.float16),
        (14003, 256, 512, torch.bfloat16),
    ],
)
def test_every_tiling_in_both_passes(voxels, channels, out_channels, dtype, algorithm):
    grid = (24, 24, 24)
    coords = scattered("cuda", voxels, grid)
    tensors = [tensor.requires_grad_() for tensor in draw(coords, channels, out_channels, dtype=dtype)]
    neighbors = neighbor_map(coords, grid)
    assert neighbors.indices.tolist() == by_dictionary(coords)
    d_out = torch.randn(voxels, out_channels, dtype=dtype, device="cuda")

    def both_passes():
        out = submanifold_conv3d(tensors[0], neighbor_map(coords, grid), *tensors[1:], algorithm=algorithm)
        return out, *torch.autograd.grad(out, tensors, d_out)

    feats, weight, bias = wide = [tensor.detach().double().requires_grad_() for tensor in tensors]
    gathered = functional.embedding(neighbors.indices + 1, functional.pad(feats, (0, 0, 1, 0)))
    expected = functional.linear(gathered.flatten(1), weight.flatten(1), bias)
    first = both_passes()
    for found, wanted in zip(first, (expected, *torch.autograd.grad(expected, wide, d_out.double())), strict=True):
        assert_near(found, wanted)
    for _ in range(5):
        torch.testing.assert_close(both_passes(), first, rtol=0, atol=0)


@pytest.mark.gpu
@each_algorithm
def test_replay_follows_changed_coordinates(algorithm):
    coords = scattered("cuda")
    feats, weight, bias = draw(coords, 64, 64)
    submanifold_conv3d(feats, neighbor_map(coords, GRID), weight, bias, algorithm=algorithm)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = submanifold_conv3d(feats, neighbor_map(coords, GRID), weight, bias, algorithm=algorithm)
    coords.copy_(scattered("cuda"))
    graph.replay()
    assert_near(out, by_dense_conv(coords, feats, weight, bias))


@pytest.mark.gpu
def test_tf32_only_when_pytorch_allows_it(monkeypatch):
    coords = scattered("cuda")
    feats, weight, bias = draw(coords, kernel=LINE, dtype=torch.float32)
    neighbors, expected = neighbor_map(coords, GRID, LINE), by_dense_conv(coords, feats, weight, bias)
    full = submanifold_conv3d(feats, neighbors, weight, bias)
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    rough = submanifold_conv3d(feats, neighbors, weight, bias)
    assert_near(full, expected)
    assert_near(rough, expected, bound=2e-3)
    assert torch.equal(rough, full) == (torch.version.hip is not None or torch.cuda.get_device_capability() < (8, 0))


@pytest.mark.gpu
def test_a_map_does_not_keep_a_sort_that_was_only_captured():
    coords = scattered("cuda")
    feats, weight, bias = draw(coords, 64, 64)
    expected = submanifold_conv3d(feats, neighbor_map(coords, GRID), weight, bias, algorithm="masked")
    neighbors = neighbor_map(coords, GRID)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        submanifold_conv3d(feats, neighbors, weight, bias, algorithm="masked")
    assert not neighbors._sorted
    assert torch.equal(submanifold_conv3d(feats, neighbors, weight, bias, algorithm="masked"), expected)
