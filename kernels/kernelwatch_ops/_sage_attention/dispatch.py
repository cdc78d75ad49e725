"""Which kernels a call takes, and with which settings."""

from functools import lru_cache

import torch

from .._runtime.device import HAS_TRITON, Card, card_of, launching_on, runs_triton
from .._runtime.fast_path import hopper_path
from .._runtime.integers import cdiv, next_power_of_2
from . import torch_path
from .problem import KEY_TILE, MOST_SPLITS, WARPGROUP_QUERIES, Problem, Schedule, padded

if HAS_TRITON:
    from . import portable

_HOPPER = hopper_path("sage attention")
_FEW_KEYS = 512
# Products of 64 queries and a tile of keys, for each multiprocessor.
_FEW_PRODUCTS = 16
# The bytes of K and V that may be in use at a time.
_L2_SHARE = 24 * 2**20
# Elements in a head of K.
_SHORT_HEAD = 3072 * 128
# Cycles that a tile takes on Hopper with so many warpgroups at work.
_TILE_CYCLES = {1: 1650, 2: 2250, 3: 2950}


def attend(problem: Problem, memory: torch.Tensor | None) -> None:
    """`memory` is scratch space, which only the kernels need, and only for keys longer than a tile."""
    if not runs_triton(problem.q):
        return torch_path.attend(problem)
    card = card_of(problem.q.device)
    if problem.pv_mode == "fp8" and 0 < card.capability < 89:
        raise ValueError("pv_dtype must be 'fp16' on this card: FP8 needs compute capability 8.9 or later")
    with launching_on(problem.q.device):
        return _attend_fused(problem, card) if memory is None else _attend_tiled(problem, memory, card)


def _attend_fused(problem: Problem, card: Card) -> None:
    batch, heads, queries, dim = problem.q.shape
    # A product sums at least 32 bytes.
    block_k = max(next_power_of_2(problem.k.shape[2]), 32 if problem.pv_mode == "fp8" else 16)
    if card.capability == 90 and _HOPPER.usable and _suits_hopper_fused(problem):
        with _HOPPER.attempt():
            from . import hopper

            return hopper.attend_fused(problem, block_k, _fused_blocks(batch * heads, queries, dim, card))
    return portable.attend_fused(problem, 16 if queries <= 16 else 64, block_k)


def _fused_blocks(rows: int, queries: int, dim: int, card: Card) -> int:
    """Choose how many blocks of queries a program takes for each K that it quantises."""
    blocks = cdiv(queries, WARPGROUP_QUERIES)
    # One is quickest while all the programs are on the card at once.
    if rows * blocks <= (5 if dim <= 64 else 2) * card.multiprocessors:
        return 1
    # Beyond that, pairs. Narrow heads have room for a third block, which beats a pair that is half empty.
    return blocks if blocks <= (3 if dim <= 64 else 2) else 2


def _attend_tiled(problem: Problem, memory: torch.Tensor, card: Card) -> None:
    batch, heads, queries, _ = problem.q.shape
    rows = batch * heads
    prepared = portable.prepare_keys(problem, memory, _peak_splits(problem, card))
    if card.capability == 90 and _HOPPER.usable and not _is_small(problem, card) and _suits_hopper_tiled(problem):
        schedule = _schedule(rows, queries, _rows_together(problem), problem.diagonal is None, card)
        programs = _programs(problem, schedule, card)
        with _HOPPER.attempt():
            from . import hopper

            return hopper.attend_tiled(problem, prepared, schedule, programs)
    # Tall blocks read the keys less often, but only pay if they still fill the card.
    block_q = 128 if rows * cdiv(queries, 128) >= card.multiprocessors else 64
    return portable.attend_tiled(problem, prepared, block_q, stages=3 if card.shared_memory >= 128 * 1024 else 2)


def _peak_splits(problem: Problem, card: Card) -> int:
    """Make a few waves of small programs: the last values that they read are then still in the L2 for the rounding."""
    batch, kv_heads, keys, _ = problem.k.shape
    return min(cdiv(16 * card.multiprocessors, batch * kv_heads), cdiv(keys, KEY_TILE), MOST_SPLITS)


def _suits_hopper_fused(problem: Problem) -> bool:
    """Its copies move 16 aligned bytes, and leave V as it is."""
    q, k, v, out = problem[:4]
    return problem.multiplies_v_as_given and q.shape[3] % 8 == 0 and all(map(_is_aligned, (q, k, v, out)))


def _suits_hopper_tiled(problem: Problem) -> bool:
    """Say whether TMA can move the queries and the result, and V too unless that is prepared as FP8."""
    q, _, v, out = problem[:4]
    if problem.pv_mode == "fp8":
        return _suits_tma(q) and _suits_tma(out)
    return problem.multiplies_v_as_given and all(map(_suits_tma, (q, v, out)))


def _suits_tma(tensor: torch.Tensor) -> bool:
    return _is_aligned(tensor) and tensor.shape[3] % 8 == 0 and 0 not in tensor.stride()


def _is_aligned(tensor: torch.Tensor) -> bool:
    """Say whether every row starts on a 16-byte boundary."""
    batch, head, token, _ = tensor.stride()
    return (batch | head | token) % 8 == 0 and tensor.data_ptr() % 16 == 0


def _is_small(problem: Problem, card: Card) -> bool:
    """Say whether the portable kernel finishes before Hopper's has repaid the 2 µs more that it takes to start."""
    batch, heads, queries, _ = problem.q.shape
    keys = problem.k.shape[2]
    products = batch * heads * cdiv(queries, WARPGROUP_QUERIES) * cdiv(keys, KEY_TILE)
    return problem.pv_mode == "fp32" and keys <= _FEW_KEYS and products <= _FEW_PRODUCTS * card.multiprocessors


@lru_cache(maxsize=1024)
def _schedule(rows: int, queries: int, together: int, equal: bool, card: Card) -> Schedule:
    """Choose the job sizes that finish first: small jobs fill more SMs, and large ones use each better.

    If jobs are `equal`, tall ones run for whole rounds of the card, and the rows that they leave take shorter ones.
    """
    choices = []
    for warpgroups, cycles in _TILE_CYCLES.items():
        job_queries = warpgroups * WARPGROUP_QUERIES
        per_row = cdiv(queries, job_queries)
        rounds = cdiv(rows * per_row, card.multiprocessors)
        choices.append((rounds * cycles, Schedule(rows * per_row, rows, rows, job_queries, together)))
        for tall_rounds in range(max(rounds - 3, 1), rounds) if warpgroups > 1 and equal else ():
            tall_rows = tall_rounds * card.multiprocessors // per_row
            jobs = tall_rows * per_row + (rows - tall_rows) * cdiv(queries, job_queries - WARPGROUP_QUERIES)
            total = (
                tall_rounds * cycles + (cdiv(jobs, card.multiprocessors) - tall_rounds) * _TILE_CYCLES[warpgroups - 1]
            )
            choices.append((total, Schedule(jobs, rows, tall_rows, job_queries, together)))
    return min(choices)[1]


def _programs(problem: Problem, schedule: Schedule, card: Card) -> int:
    """One program an SM takes job after job, unless uneven shares would cost more than starting a program for each."""
    _, _, keys, dim = problem.k.shape
    # Shares come out even if the jobs are equal, or all in order of length.
    even = problem.diagonal is None or schedule.together == schedule.rows
    return min(schedule.jobs, card.multiprocessors) if even or keys * padded(dim) <= _SHORT_HEAD else schedule.jobs


def _rows_together(problem: Problem) -> int:
    """Take as many heads as the L2 holds the keys and values of."""
    batch, heads, _, dim = problem.q.shape
    _, kv_heads, keys, _ = problem.k.shape
    head_bytes = keys * padded(dim) * (2 if problem.pv_mode == "fp8" else 3)
    # Causal jobs gain more from one order of length than a tight fit costs them.
    if problem.diagonal is not None and batch * kv_heads * head_bytes <= 1.5 * _L2_SHARE:
        return batch * heads
    return min(max(_L2_SHARE // head_bytes, 1) * (heads // kv_heads), batch * heads)
