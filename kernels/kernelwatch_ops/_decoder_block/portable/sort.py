"""A stable sort of int32 keys from 0 up: each program sorts a run, and later launches merge the runs.

PyTorch's radix sort takes some fifteen launches whatever the length, which is most of what a small map costs.
"""

import torch
import triton
import triton.language as tl

from ..._runtime.integers import cdiv, next_power_of_2
from ..._runtime.launch import launch
from ..._runtime.overlap import await_earlier_kernels

RUN = 512
# More runs at a time save launches, but each key must then search more of them.
_MOST_WAYS = 4
_MERGED = 128


@triton.jit
def store_sorted_run(key: tl.tensor, keys: tl.tensor, order: tl.tensor, count: tl.tensor) -> None:
    """Store this program's run of keys in order, with the places that they came from. Only `count` places exist."""
    o_place = tl.program_id(0) * key.shape[0] + tl.arange(0, key.shape[0])
    m_place = o_place < count
    pairs = tl.sort(tl.where(m_place, key, 0x7FFFFFFF).to(tl.int64) << 32 | o_place)
    tl.store(keys + o_place, (pairs >> 32).to(tl.int32), mask=m_place)
    tl.store(order + o_place, pairs.to(tl.int32), mask=m_place)


@triton.jit(do_not_specialize=["count", "segment"])
def _merge_runs_kernel(
    keys: tl.tensor,
    order: tl.tensor,
    merged_keys: tl.tensor,
    merged_order: tl.tensor,
    count: tl.tensor,
    segment: tl.tensor,
    RUN_BITS: tl.constexpr,
    WAYS: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """Move each key past as many as go before it in the other runs of its group, which it finds by bisection."""
    i_segment, i_first = tl.program_id(0) * BLOCK // segment, tl.program_id(0) * BLOCK % segment
    i_way = (i_first >> RUN_BITS) % WAYS
    group = i_segment * segment + (((i_first >> RUN_BITS) - i_way) << RUN_BITS)
    end = tl.minimum((i_segment + 1) * segment, count)
    o_place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    m_place = o_place < count
    await_earlier_kernels(OVERLAP)
    key, origin = tl.load(keys + o_place, mask=m_place, other=0), tl.load(order + o_place, mask=m_place)
    o_merged = o_place - (i_way << RUN_BITS)
    for i_other in tl.static_range(WAYS - 1):
        # Equal keys go first only from an earlier run.
        later = (i_other >= i_way).to(tl.int32)
        start = tl.minimum(group + ((i_other + later) << RUN_BITS), end)
        stop = tl.minimum(start + (1 << RUN_BITS), end)
        o_passed = tl.full((BLOCK,), start, tl.int32)
        for i_bit in tl.static_range(RUN_BITS, -1, -1):
            o_tried = tl.minimum(o_passed + (1 << i_bit), stop)
            o_passed = tl.where(tl.load(keys - 1 + o_tried) <= key - later, o_tried, o_passed)
        o_merged += o_passed - start
    tl.store(merged_keys + o_merged, key, mask=m_place)
    tl.store(merged_order + o_merged, origin, mask=m_place)


def merge_runs(keys: torch.Tensor, order: torch.Tensor, segment: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Merge what `store_sorted_run` stored until each segment, of whole runs, is sorted. This overwrites both."""
    count, run = len(keys), RUN
    given, merged = (keys, order), (torch.empty_like(keys), torch.empty_like(order))
    while run < segment:
        ways = min(next_power_of_2(cdiv(segment, run)), _MOST_WAYS)
        settings = {"RUN_BITS": run.bit_length() - 1, "WAYS": ways, "BLOCK": _MERGED}
        launch(_merge_runs_kernel, (cdiv(count, _MERGED), 1, 1), (*given, *merged), (count, segment), **settings)
        given, merged, run = merged, given, run * ways
    return given
