"""Which kernels a call takes, and with which settings. Lengths stay on the device and play no part."""

import math
from functools import lru_cache

from .._runtime.device import HAS_TRITON, Card, card_of, launching_on, runs_triton
from .._runtime.fast_path import hopper_path
from .._runtime.integers import cdiv, next_power_of_2
from .._runtime.workspace import Workspace
from . import torch_path
from .problem import FIRST_WITH_FP8, Plan, Problem

if HAS_TRITON:
    from . import portable

_HOPPER = hopper_path("paged decode")
_MOST_SPLITS = 64
# The most tokens that a program may be left with unbalanced, at some 20 ns each. Balancing costs a few µs, and more
# where it adds the merge's launch.
_LONGEST_SPLIT = 1024
# For each of its first two warps.
_LONGEST_UNSPLIT = 2048
_KIB = 1024


def solve(problem: Problem, workspace: Workspace | None) -> None:
    if not (problem.q.numel() and problem.k.numel() and problem.page_table.numel()):
        problem.out.zero_()
        if problem.lse is not None:
            problem.lse[...] = -math.inf if problem.sinks is None else problem.sinks
    elif runs_triton(problem.q):
        with launching_on(problem.q.device):
            _launch(problem, workspace)
    else:
        torch_path.paged_decode(problem)


def _launch(problem: Problem, workspace: Workspace | None) -> None:
    batch, *_, heads, dim = problem.q.shape
    _, page_size, kv_heads, _ = problem.k.shape
    card = card_of(problem.q.device)
    capacity = problem.page_table.shape[1] * page_size
    tokens = capacity if problem.window is None else min(capacity, problem.window)
    rows, itemsizes = problem.queries * heads // kv_heads, (problem.q.element_size(), problem.k.element_size())
    shapes = (card, batch, kv_heads, rows, dim, tokens, *itemsizes)
    if card.capability == 90 and _HOPPER.usable and _suits_hopper(problem):
        with _HOPPER.attempt():
            from . import hopper

            return hopper.paged_decode(problem, hopper_plan(*shapes), workspace)
    return portable.paged_decode(problem, portable_plan(*shapes), workspace)


def _suits_hopper(problem: Problem) -> bool:
    """Its copies move 16 aligned bytes, and Triton knows only whether an address or a stride divides by 16."""
    q, k, v = problem[:3]
    if q.element_size() == 4 and k.element_size() == 1:
        # It widens FP8 only for the tensor cores.
        return False
    combined = k.shape[3] | q.data_ptr() | k.data_ptr() | v.data_ptr()
    for stride in q.stride()[:-1] + k.stride()[:-1] + v.stride()[:-1]:
        combined |= stride
    return combined % 16 == 0


def _power_below(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def _clamp(number: int, least: int, most: int) -> int:
    return max(least, min(number, most))


def _resident(card: Card, tiles_bytes: int) -> int:
    """How many of Hopper's programs to put on a multiprocessor."""
    return _clamp(card.shared_memory // (tiles_bytes + 8 * _KIB), 1, 4)


def _splits(card: Card, programs: int, resident: int, tokens: int, block_tokens: int) -> int:
    """Put `resident` programs on each multiprocessor."""
    filling = _power_below(resident * card.multiprocessors // programs)
    return min(filling, next_power_of_2(cdiv(tokens, block_tokens)), _MOST_SPLITS)


def _needs_balance(plan: Plan, batch: int, tokens: int, shares: int) -> bool:
    """Say whether one sequence could hold up the rest for long enough to pay for a look at every length."""
    longest = _LONGEST_UNSPLIT * min(plan.warps, 2) if plan.splits == 1 else plan.splits * _LONGEST_SPLIT
    # The kernels count the batch's tiles in 32 bits.
    countable = batch * (tokens // plan.block_tokens + 4) < 2**30
    return batch > 1 and tokens > longest and shares >= 2 * plan.splits and countable


def _balanced(plan: Plan, shares: int) -> Plan:
    # Most of the merge's programs find few pieces or none, and cost more the larger they are.
    warps = 1 if shares <= 64 else 2
    return plan._replace(splits=shares, balanced=True, merge_slice=min(plan.block_dim, 128), merge_warps=warps)


@lru_cache(maxsize=1024)
def hopper_plan(
    card: Card, batch: int, kv_heads: int, rows: int, dim: int, tokens: int, itemsize: int, cache_itemsize: int
) -> Plan:
    """Plan for sequences of up to `tokens` tokens, with `rows` pairs of a query token and a head for each KV head."""
    block_dim, kv_rows = max(64, next_power_of_2(dim)), batch * kv_heads
    if itemsize == 4:
        # Without tensor cores, the arithmetic of a few sequences is worth spreading over more multiprocessors.
        block_rows = min(next_power_of_2(rows), 4 if 4 * kv_rows <= card.multiprocessors else 8)
    else:
        block_rows = _clamp(next_power_of_2(rows), 8, 16)
    programs = kv_rows * cdiv(rows, block_rows)
    token_bytes = 2 * block_dim * cache_itemsize
    block_tokens = 64 if token_bytes <= 256 else 32 if token_bytes <= 2 * _KIB else 16
    tile_bytes = block_tokens * token_bytes
    streaming = _clamp(48 * _KIB // tile_bytes, 2, 3)
    if 2 * programs <= card.multiprocessors and tile_bytes >= 32 * _KIB:
        # Over half of the shared memory, so that no two programs land on one multiprocessor while another idles.
        stages, resident = 128 * _KIB // tile_bytes, 1
    elif cache_itemsize == 1 and tile_bytes >= 16 * _KIB:
        # Widening makes a tile slow, and the tiles still queued when the last one lands are computed with memory idle.
        stages, resident = 2, _resident(card, 2 * tile_bytes)
    else:
        stages, resident = streaming, _resident(card, streaming * tile_bytes)
    splits = _splits(card, programs, resident, tokens, block_tokens)
    if tokens * token_bytes < splits * 128 * _KIB:
        # Past 32 pieces, the merge costs more than such short ones save.
        splits = min(splits, 32)
    merge_slice = 32 if splits == 16 else 64 if splits > 16 else min(block_dim, 128)
    spread_merge = resident == 1 and kv_rows * rows * cdiv(dim, merge_slice) <= card.multiprocessors
    # Four warps are faster than eight, if their registers can hold q.
    warps = min(block_dim // 64, 8 if itemsize == 4 and block_rows == 8 else 4)
    plan = Plan(splits, block_rows, block_tokens, block_dim, stages, warps, merge_slice, spread_merge)
    # Balanced programs must all be resident at once, or the last would start as the others end. With tensor cores and
    # 16 KiB tiles, two on each multiprocessor keep the memory busy, and more would only cut more sequences.
    enough = 2 if itemsize == 2 and tile_bytes >= 16 * _KIB else 4
    shares = min(_resident(card, streaming * tile_bytes), enough) * card.multiprocessors // (programs // batch)
    if _needs_balance(plan, batch, tokens, shares):
        return _balanced(plan._replace(stages=streaming), shares)
    # So many readers keep the memory busy unsplit, which saves the merge. One of a single warp reads half as fast.
    filled = kv_rows * min(warps, 2) >= 3 * card.multiprocessors
    return plan._replace(splits=1) if filled else plan


@lru_cache(maxsize=1024)
def portable_plan(
    card: Card, batch: int, kv_heads: int, rows: int, dim: int, tokens: int, itemsize: int, cache_itemsize: int
) -> Plan:
    block_dim = max(16, next_power_of_2(dim))
    # Tiles of K and of q up to 16 KiB each fit the 64 KiB of the smallest cards. FP8 is widened to q's type.
    most_rows = 16 * _KIB // (block_dim * itemsize)
    block_rows, block_tokens = min(next_power_of_2(rows), most_rows, 64), _clamp(most_rows, 16, 64)
    if (itemsize, cache_itemsize) == (2, 1) and card.capability >= FIRST_WITH_FP8:
        # These cards stage FP8 as it is, so it takes twice the tokens to keep as many bytes in flight.
        block_tokens *= 2
    programs = batch * kv_heads * cdiv(rows, block_rows)
    splits = _splits(card, programs, 2, tokens, block_tokens)
    stages = 2 if most_rows >= 16 else 1
    plan = Plan(splits, block_rows, block_tokens, block_dim, stages, 4, min(block_dim, 2048 // splits))
    shares = 2 * card.multiprocessors // (programs // batch)
    return _balanced(plan, shares) if _needs_balance(plan, batch, tokens, shares) else plan
