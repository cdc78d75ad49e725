import re

import pytest

from compiling import copy_widths, fenced_products, hopper_ptx, hopper_sass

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


@pytest.mark.parametrize(
    ("dim", "dtype", "options"),
    [
        (64, "half", {}),
        (128, "bfloat16", {}),
        (64, "half", {"pv_dtype": "fp8"}),
        (128, "bfloat16", {"pv_dtype": "fp8"}),
        (128, "half", {"pv_accum_dtype": "fp16"}),
    ],
)
def test_on_sm_90_a_warpgroup_awaits_its_turn_only_after_its_softmax(dim, dtype, options):
    """If the assembler moves the wait up, the softmaxes run one at a time. That has doubled a call's time."""
    call = f"ops.sage_attention(*[torch.zeros(1, 2, 1024, {dim}).{dtype}()] * 3, **{options})"
    [(_, sass)] = hopper_sass(call)
    # From a tile's scores to its P·V: a plain and a masked loop for each of three warpgroups.
    loops = re.findall(r"IGMMA((?:(?!IGMMA).)*?)[HQ]GMMA", sass, re.DOTALL)
    assert len(loops) == 6
    for loop in loops:
        before, after = re.split(r"BAR\.SYNC\S* 0x[89a], 0x100", loop)
        assert before.count("MUFU.EX2") >= 64
        assert "MUFU.EX2" not in after
