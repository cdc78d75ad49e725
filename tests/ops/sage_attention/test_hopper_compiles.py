from compiling import copy_widths, fenced_products, hopper_ptx

CALLS = """
short, long = torch.zeros(1, 2, 77, 64).half(), torch.zeros(1, 2, 1024, 64).half()
wide = torch.zeros(1, 2, 256, 128).bfloat16()
ops.sage_attention(long, short, short, pv_accum_dtype="fp16", return_lse=True)
ops.sage_attention(*[wide[:, :, :128]] * 3, is_causal=True)
ops.sage_attention(long, long, long)
ops.sage_attention(wide, wide, wide, pv_dtype="fp8")
ops.sage_attention(*[torch.zeros(1, 2, 1024, 128).bfloat16()] * 3)
"""


def test_both_kernels_compile_for_sm_90_with_whole_copies_and_int8_products():
    kernels = hopper_ptx(CALLS)
    assert [name for name, _ in kernels] == ["_sage_hopper_fused_kernel"] * 2 + ["_sage_hopper_tiled_kernel"] * 3
    assert [(copy_widths(ptx), fenced_products(ptx)) for _, ptx in kernels[:2]] == [({16}, 1)] * 2
    assert all(".s32.s8.s8" in ptx for _, ptx in kernels)
