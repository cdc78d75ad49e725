from compiling import kernels_by_target

THE_REST = """
from kernelwatch_ops._decoder_block import dispatch
table, feats = torch.zeros(1, 2048).int(), torch.zeros(2048, 64).half()
neighbors = ops.NeighborMap(table, 2048, (1, 1, 1), (1, 1, 1))
ops.submanifold_conv3d(feats, neighbors, torch.zeros(64, 1, 1, 1, 64).half())
dispatch.conv_parameter_gradients(feats[:, :16], feats[:, :16], table, torch.zeros(17 * 16).half())
neighbors._sorted_tiles(128)
"""


def test_the_kernels_that_no_small_case_reaches_compile_for_every_card():
    sorting = " _sort_keys_kernel _merge_runs_kernel _list_taps_kernel"
    assert kernels_by_target(THE_REST) == {
        "sm_80": "_implicit_gemm_kernel _weight_gradient_kernel _sum_splits_kernel" + sorting,
        "sm_90": "_hopper_conv_kernel _weight_gradient_kernel _sum_splits_kernel" + sorting,
        "sm_100": "_implicit_gemm_kernel _weight_gradient_kernel _sum_splits_kernel" + sorting,
        "gfx942": "_implicit_gemm_kernel _weight_gradient_kernel _sum_splits_kernel" + sorting,
    }
