"""How a warpgroup of `tiled` adds a tile's P·V to its running result."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import warpgroup_mma

from ..._runtime.gluon_ring import await_turn
from .. import steps


@gluon.constexpr_function
def _decay_code(count: int) -> str:
    """It takes so many sums and their factors. Factors 0 and 2 are those of a thread's two rows."""
    factor = 2 * count
    products = " ".join(f"mul.f32 ${i}, ${i}, ${factor + i};" for i in range(count))
    return f"""{{
        .reg .pred moved;
        setp.neu.f32 moved, ${factor}, 1.0; setp.neu.or.f32 moved, ${factor + 2}, 1.0, moved;
        vote.sync.any.pred moved, moved, -1; @!moved bra.uni DONE;
        {products}
    DONE:
    }}"""


@gluon.constexpr_function
def _decay_operands(count: int) -> str:
    return ",".join(["=f"] * count + [str(i) for i in range(count)] + ["f"] * count)


@gluon.jit
def _decayed(total: gl.tensor, decay: gl.tensor) -> gl.tensor:
    """Return `total * decay`. A warp whose factors are all 1 skips the work: Triton has no branch for one warp."""
    COUNT: gl.constexpr = total.shape[1] // 2
    return gl.inline_asm_elementwise(
        _decay_code(COUNT), _decay_operands(COUNT), [total, decay], gl.float32, is_pure=False, pack=COUNT
    )


@gluon.jit
def add_values(
    total: gl.tensor,
    decay: gl.tensor,
    weights: gl.tensor,
    v_slot: gl.shared_memory_descriptor,
    I_WARPGROUP: gl.constexpr,
    PV_MODE: gl.constexpr,
) -> gl.tensor:
    """Return `total * decay + P·V`, as `steps.weigh_values` forms it. The product waits for this warpgroup's turn."""
    LAYOUT: gl.constexpr = total.type.layout
    decay = gl.convert_layout(decay, gl.SliceLayout(1, LAYOUT), assert_trivial=True).to(total.dtype)[:, None]
    if PV_MODE == "fp8":
        p = gl.convert_layout(steps.in_operand_order(weights), gl.DotOperandLayout(0, LAYOUT, 4), assert_trivial=True)
        v = v_slot.permute((1, 0))
    else:
        p = gl.convert_layout(weights, gl.DotOperandLayout(0, LAYOUT, 2), assert_trivial=True)
        v = v_slot.reshape((weights.shape[1], total.shape[1]))
    # Rounding P ahead of the turn shortens it. Beside a wide result it would spill registers, so there it is left.
    if total.shape[1] == 64 or PV_MODE != "fp32":
        p = p.to(v.dtype)
    if PV_MODE == "fp32" or PV_MODE == "fp16":
        total = _decayed(total, decay) if PV_MODE == "fp32" else total * decay
        await_turn(I_WARPGROUP)
        total = warpgroup_mma(p.to(v.dtype), v, total)
    else:
        product = gl.full(total.shape, 0, gl.float32 if PV_MODE == "fp8" else gl.float16, LAYOUT)
        await_turn(I_WARPGROUP)
        total = total * decay + warpgroup_mma(p, v, product, use_acc=False).to(gl.float32)
    return total
