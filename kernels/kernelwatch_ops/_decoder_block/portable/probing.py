"""Find voxels in the hash table. A slot holds a row or -1, and the row's coordinates are its key, so any grid fits."""

import triton
import triton.language as tl

# Triton can only loop until every thread has finished, with a vote at each step. In PTX each leaves by itself.
_FIND = tl.constexpr("""{
    .reg .pred more; .reg .b32 next, slot, row, b, x, y, z; .reg .b64 address;
    mov.b32 next, $3; mov.b32 row, -1;
    setp.ne.s32 more, $10, 0; @!more bra DONE;
PROBE:
    and.b32 slot, next, $5; add.s32 next, next, $4;
    mad.wide.u32 address, slot, 4, $1; ld.global.b32 row, [address];
    setp.ge.s32 more, row, 0; @!more bra DONE;
    mad.wide.u32 address, row, 16, $2; ld.global.v4.b32 {b, x, y, z}, [address];
    setp.ne.s32 more, b, $6; setp.ne.or.s32 more, x, $7, more;
    setp.ne.or.s32 more, y, $8, more; setp.ne.or.s32 more, z, $9, more;
    @more bra PROBE;
DONE:
    mov.b32 $0, row;
}""")


@triton.jit
def point(batch: tl.tensor, x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    o_axis = tl.arange(0, 4)[None, :]
    return tl.where(o_axis == 0, batch, tl.where(o_axis == 1, x, tl.where(o_axis == 2, y, z)))


@triton.jit
def load_points(coords: tl.tensor, rows: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.load(coords + rows.to(tl.int64)[:, None] * 4 + tl.arange(0, 4)[None, :], mask=mask[:, None], other=-1)


@triton.jit
def on_every_axis(holds: tl.tensor) -> tl.tensor:
    return tl.min(holds.to(tl.int32), axis=1) > 0


@triton.jit
def probe_sequence(points: tl.tensor) -> tl.tuple:
    """Return the first slot to try and the odd step to the next, both before they are wrapped to the table.

    The cells of a 4 x 4 x 4 brick keep together, so that most of a voxel's lookups find their slots in the L1.
    """
    mixed = tl.sum((points >> point(0, 2, 2, 2)) * point(0x2545F491, 0x5BD1E995, 0x27D4EB2F, 0x165667B1), axis=1)
    mixed = mixed.to(tl.uint32)
    mixed = (mixed ^ (mixed >> 15)) * 0x2C1B3C6D
    cell = tl.sum((points & 3) * point(0, 16, 4, 1), axis=1)
    return (mixed ^ (mixed >> 13)) + cell.to(tl.uint32), (mixed >> 9) | 1


@triton.jit
def find(
    coords: tl.tensor,
    slots: tl.tensor,
    last_slot: tl.tensor,
    wanted: tl.tensor,
    m_pending: tl.tensor,
    IN_PTX: tl.constexpr,
) -> tl.tensor:
    """Return the row of each wanted point, or -1. `IN_PTX` needs 32-bit slot numbers, and `coords` on 16 bytes."""
    o_slot, step = probe_sequence(wanted)
    if IN_PTX:
        even, odd = tl.split(tl.reshape(wanted, (wanted.shape[0], 2, 2)))
        batch, y = tl.split(even)
        x, z = tl.split(odd)
        operands = slots, coords, o_slot, step, last_slot, batch, x, y, z, m_pending.to(tl.int32)
        found = tl.inline_asm_elementwise(_FIND, "=r,l,l,r,r,r,r,r,r,r,r", operands, tl.int32, is_pure=False, pack=1)
    else:
        found = tl.full(m_pending.shape, -1, tl.int32)
        while tl.max(m_pending.to(tl.int32)) > 0:
            holder = tl.load(slots + (o_slot & last_slot).to(tl.int64), mask=m_pending, other=-1)
            m_taken = holder >= 0
            m_match = m_taken & on_every_axis(load_points(coords, holder, m_taken) == wanted)
            found = tl.where(m_match, holder, found)
            m_pending = m_taken & ~m_match
            o_slot += step
    return found
