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
def _operands(kind: str, changed: int, read: int) -> str:
    """Constrain so many registers to be changed in place, and so many more to be read."""
    return ",".join([f"={kind}"] * changed + [str(i) for i in range(changed)] + [kind] * read)


@gluon.jit
def _decayed(total: gl.tensor, decay: gl.tensor) -> gl.tensor:
    """Return `total * decay`. A warp whose factors are all 1 skips the work: Triton has no branch for one warp."""
    COUNT: gl.constexpr = total.shape[1] // 2
    return gl.inline_asm_elementwise(
        _decay_code(COUNT), _operands("f", COUNT, COUNT), [total, decay], gl.float32, is_pure=False, pack=COUNT
    )


@gluon.jit
def _finished(p: gl.tensor) -> gl.tensor:
    """Return `p`, after a branch that is never taken: the grid has one axis."""
    code: gl.constexpr = """{
        .reg .b32 height; .reg .pred never;
        mov.u32 height, %nctaid.y; setp.ne.u32 never, height, 1;
    AGAIN:
        @never nanosleep.u32 0; @never bra.uni AGAIN;
    }"""
    COUNT: gl.constexpr = p.shape[1] // 2
    WORDS: gl.constexpr = COUNT * p.dtype.primitive_bitwidth // 32
    return gl.inline_asm_elementwise(code, _operands("r", WORDS, 0), [p], p.dtype, is_pure=False, pack=COUNT)


@gluon.jit
def add_values(
    total: gl.tensor,
    decay: gl.tensor,
    weights: gl.tensor,
    v_slot: gl.shared_memory_descriptor,
    I_WARPGROUP: gl.constexpr,
    MASKED: gl.constexpr,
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
    # The assembler lifts the wait for the turn as high as it can, and softmaxes would then run one at a time. It
    # lifts nothing above a branch, so one comes first.
    if PV_MODE == "fp32":
        # Rounding P ahead of the turn shortens it. Beside a wide result it would spill registers, so there it is left.
        if total.shape[1] == 64:
            p = p.to(v.dtype)
        total = _decayed(total, decay)
        await_turn(I_WARPGROUP)
        total = warpgroup_mma(p.to(v.dtype), v, total)
    else:
        p = p.to(v.dtype)
        # The branch costs wide FP8's plain loop 7%. That one does without, and a test sees that its wait stays put.
        if MASKED or PV_MODE != "fp8" or total.shape[1] == 64:
            p = _finished(p)
        await_turn(I_WARPGROUP)
        if PV_MODE == "fp16":
            total = warpgroup_mma(p, v, total * decay)
        else:
            product = gl.full(total.shape, 0, gl.float32 if PV_MODE == "fp8" else gl.float16, LAYOUT)
            total = total * decay + warpgroup_mma(p, v, product, use_acc=False).to(gl.float32)
    return total
