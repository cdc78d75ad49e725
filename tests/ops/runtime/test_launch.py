"""Direct launches are held against Triton's own, in a process without the interpreter."""

from itertools import product
from unittest import mock

import pytest
import torch

import kernelwatch_ops as ops
from compiling import run_without_interpreter
from kernelwatch_ops._runtime import device as _device
from kernelwatch_ops._runtime.replay import forget_replays
from ops.stand_in import blank, launches_of, posing_as

triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton.experimental.gluon.language import NVMMASharedLayout  # noqa: E402
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor  # noqa: E402

from kernelwatch_ops._runtime import launch as _launch  # noqa: E402


def test_direct_launches_are_the_ones_that_triton_would_make():
    assert run_without_interpreter(__file__).split() == [
        "_attention_gradients_kernel",
        "_dequantize_kernel",
        "_hopper_attention_gradients_kernel",
        "_hopper_conv_kernel",
        "_hopper_varlen_attention_kernel",
        "_hopper_wide_conv_kernel",
        "_implicit_gemm_kernel",
        "_insert_voxels_kernel",
        "_layer_norm_gradients_kernel",
        "_layer_norm_kernel",
        "_list_taps_kernel",
        "_look_up_neighbors_kernel",
        "_merge_runs_kernel",
        "_moe_gemm_hopper_kernel",
        "_moe_gemm_kernel",
        "_moe_gemv_hopper_kernel",
        "_moe_grouping_kernel",
        "_norm_rope_kernel",
        "_quantize_kernel",
        "_row_dots_kernel",
        "_sage_fused_kernel",
        "_sage_hopper_fused_kernel",
        "_sage_hopper_tiled_kernel",
        "_sage_keys_kernel",
        "_sage_tiled_kernel",
        "_sage_values_kernel",
        "_sort_keys_kernel",
        "_sum_splits_kernel",
        "_varlen_attention_kernel",
        "_weight_gradient_kernel",
        "paged_decode_hopper_kernel",
        "paged_decode_kernel",
        "paged_merge_hopper_kernel",
        "paged_merge_kernel",
    ]


def described(value):
    if isinstance(value, tuple):
        return tuple(map(described, value))
    if isinstance(value, TensorDescriptor):
        return described(value.base), value.shape, value.strides, value.block_shape, value.layout
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride(), value.storage_offset(), getattr(value, "label", None)
    return type(value), value


def described_launches(call):
    forget_replays()
    return [(binary, described((head, arguments))) for binary, head, arguments in launches_of(call)]


def checked_launches(call):
    """Make a call through Triton, then among the binaries that other calls have left, and then without Triton."""
    with mock.patch.object(_launch, "_binaries", mock.MagicMock(get=lambda key: None)):
        expected = described_launches(call)
    assert expected
    assert described_launches(call) == expected
    with mock.patch.object(triton.JITFunction, "run", side_effect=AssertionError("launched through Triton")):
        assert described_launches(call) == expected
    return [binary for binary, _ in expected]


def calls_of_every_family(tokens, offset):
    """Each is to be made before the next is asked for."""
    indices, floats = {"dtype": torch.int32}, {"dtype": torch.float32}
    q, k, v = (blank(tokens, 2, 64, offset=offset) for _ in range(3))
    freqs, positions = blank(9, 64, **floats), blank(tokens, **indices)
    yield lambda: ops.norm_rope(q, freqs, positions)

    keys, values, table = blank(4, 16, 1, 64), blank(4, 16, 1, 64), blank(tokens, 8, **indices)
    yield lambda: ops.paged_decode(q, keys, values, table, positions)
    yield lambda: ops.paged_decode(q, keys, values, table, positions, sliding_window=1, soft_cap=1, return_lse=True)

    x, matrices, alpha = blank(tokens, 64, offset=offset), blank(3, 16, 64), blank(3, **floats)
    yield lambda: ops.dequantize_nvfp4(*ops.quantize_nvfp4(matrices))
    yield lambda: ops.moe_gemv_w4a16(x, *ops.quantize_nvfp4(matrices), alpha, table)
    yield lambda: ops.moe_gemv_w4a4(x, *ops.quantize_nvfp4(matrices), alpha, table)

    queries = blank(1, 2, tokens, 64, offset=offset)
    pv_dtype = "fp8" if _device.card_of(queries.device).capability >= 89 else "fp16"
    for length, options in product((tokens, 1100), ({}, {"pv_dtype": pv_dtype, "return_lse": True})):
        past = blank(1, 1, length, 64), blank(1, 1, length, 64, offset=offset)
        yield lambda past=past, options=options: ops.sage_attention(queries, *past, **options)

    totals, feats = blank(3, **indices), blank(70 * tokens, 64, offset=offset)
    coords, weight = blank(len(feats), 4, **indices), blank(64, 3, 3, 3, 64)

    def train(operation, first, *rest, **options):
        result = operation(first.detach().requires_grad_(), *rest, **options)
        result.backward(torch.empty_like(result))

    yield lambda: ops.varlen_attention(q, k, v, totals, totals, tokens, tokens)
    yield lambda: ops.sparse_layer_norm(feats, weight[0, 0, 0, 0])
    neighbors = ops.neighbor_map(coords, (8, 8, 8))
    yield lambda: ops.submanifold_conv3d(feats, neighbors, weight)
    long, wide = blank(3200 + tokens, 4, 128), blank(2048, 3, 3, 3, 64)
    yield lambda: ops.submanifold_conv3d(feats, neighbors, wide)
    yield lambda: ops.varlen_attention(long, long, long, totals, totals, 2000, 2000)
    yield lambda: train(ops.varlen_attention, long, long, long, totals, totals, 2000, 2000)
    yield lambda: train(ops.varlen_attention, q, k, v, totals, totals, tokens, tokens)
    yield lambda: train(ops.sparse_layer_norm, feats)
    yield lambda: ops.submanifold_conv3d(feats, ops.neighbor_map(coords, (8, 8, 8)), weight, algorithm="masked")
    yield lambda: train(
        lambda weight: ops.submanifold_conv3d(feats, ops.neighbor_map(coords, (8, 8, 8)), weight), weight
    )


def check_every_family(target_name):
    with posing_as(target_name):
        calls = (call for sizes in product((1, 16, 17), (0, 1)) for call in calls_of_every_family(*sizes))
        binaries = {binary for call in calls for binary in checked_launches(call)}
    for binary in binaries:
        assert binary.options["launch_pdl"] == (target_name == "sm_90" and "OVERLAP" in binary.src.fn.arg_names)
    return {binary.name for binary in binaries}


@triton.jit
def idle(first, second, scalar, CONSTANT: tl.constexpr):
    pass


def launch_idle(first, second=None, scalar=2, CONSTANT=0, **options):
    return lambda: _launch.launch(idle, (2, 3, 4), (first, second), (scalar,), CONSTANT=CONSTANT, **options)


def check_that_keys_tell_apart_what_triton_does():
    tensor, half = blank(64, 64), blank(64, 64, dtype=torch.float16)
    wide, narrow = NVMMASharedLayout(128, 16), NVMMASharedLayout(64, 16)
    tiles = [(tensor, [8, 64], wide), (half, [8, 64], wide), (tensor, [16, 64], wide), (tensor, [8, 64], narrow)]
    integers = [1, 16, 17, 2**31, 2**31 + 1, 2**63, 2**63 + 1]
    unlike = [
        *(launch_idle(tensor, second) for second in (tensor, half, blank(64, offset=4))),
        *(launch_idle(TensorDescriptor.from_tensor(*tile)) for tile in tiles),
        *(launch_idle(tensor, scalar=scalar) for scalar in (*integers, None, 1.0, True, (16, 16))),
        *(launch_idle(tensor, scalar=(1, integer)) for integer in integers),
        *(launch_idle(tensor, CONSTANT=constant) for constant in (1, "one", (1, 2))),
        *(launch_idle(tensor, **{option: 2}) for option in ("num_warps", "num_stages")),
    ]
    with posing_as("sm_90"):
        assert len({binary for call in unlike for binary in checked_launches(call)}) == len(unlike)
        for edge in (0, -1, 2**31 - 1, -(2**31), -(2**31) - 1):
            checked_launches(launch_idle(tensor, scalar=edge))


def check_that_varying_sizes_add_no_keys():
    with posing_as("sm_90"):
        for size in range(2, 100):
            launches_of(launch_idle(blank(size), scalar=(size, 16 * size)))
            launches_of(launch_idle(blank(size), scalar=1 / size))
        assert len(_launch._binaries) == 3


def check_that_rocm_is_left_to_triton():
    with posing_as("gfx942"):
        assert launches_of(launch_idle(blank(4)))
        assert not _launch._binaries


if __name__ == "__main__":
    check_that_keys_tell_apart_what_triton_does()
    check_that_varying_sizes_add_no_keys()
    check_that_rocm_is_left_to_triton()
    print(*sorted(check_every_family("sm_80") | check_every_family("sm_90")))
