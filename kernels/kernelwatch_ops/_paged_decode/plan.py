"""Launch settings, as a plain function of the shapes and the card. Lengths stay on the device and play no part."""

from functools import lru_cache
from typing import NamedTuple

from .._device import Card
from .._integers import cdiv, next_power_of_2

_MOST_SPLITS = 64
_LONGEST_SHARE = 4096
_KIB = 1024


class Plan(NamedTuple):
    splits: int
    """Programs that share one KV head's context."""
    block_group: int
    block_tokens: int
    block_dim: int
    stages: int
    warps: int
    merge_slice: int
    """Channels for each program of the merge."""
    spread_merge: bool = False
    """Keep the merge's programs from crowding onto a few multiprocessors."""


def _power_below(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def _clamp(number: int, least: int, most: int) -> int:
    return max(least, min(number, most))


def _splits(card: Card, programs: int, resident: int, tokens: int, block_tokens: int) -> int:
    """Put `resident` programs on each multiprocessor, and keep one long sequence from holding up a batch."""
    filling = _power_below(resident * card.multiprocessors // programs)
    balancing = _power_below(min(tokens // _LONGEST_SHARE, 16 * card.multiprocessors // programs))
    tiles = next_power_of_2(cdiv(tokens, block_tokens))
    return min(max(filling, balancing if resident > 1 else 1), tiles, _MOST_SPLITS)


@lru_cache(maxsize=1024)
def hopper_plan(card: Card, kv_rows: int, group: int, dim: int, tokens: int, itemsize: int) -> Plan:
    """Plan for `kv_rows` pairs of a sequence and a KV head, each of up to `tokens` tokens."""
    block_dim = max(64, next_power_of_2(dim))
    if itemsize == 4:
        # Without tensor cores, the arithmetic of a few sequences is worth spreading over more multiprocessors.
        block_group = min(next_power_of_2(group), 4 if 4 * kv_rows <= card.multiprocessors else 8)
    else:
        block_group = _clamp(next_power_of_2(group), 8, 16)
    programs = kv_rows * cdiv(group, block_group)
    token_bytes = 2 * block_dim * itemsize
    block_tokens = 32 if token_bytes <= 2 * _KIB else 16
    tile_bytes = block_tokens * token_bytes
    if 2 * programs <= card.multiprocessors and tile_bytes >= 32 * _KIB:
        # Over half of the shared memory, so that no two programs land on one multiprocessor while another idles.
        stages, resident = 128 * _KIB // tile_bytes, 1
    else:
        stages = _clamp(48 * _KIB // tile_bytes, 2, 3)
        resident = _clamp(card.shared_memory // (stages * tile_bytes + 8 * _KIB), 1, 4)
    splits = _splits(card, programs, resident, tokens, block_tokens)
    if tokens * token_bytes < splits * 128 * _KIB:
        # Past 32 shares, the merge costs more than such short ones save.
        splits = min(splits, 32)
    merge_slice = 32 if splits == 16 else 64 if splits > 16 else min(block_dim, 128)
    spread_merge = resident == 1 and kv_rows * group * cdiv(dim, merge_slice) <= card.multiprocessors
    # Four warps are faster than eight, if their registers can hold q.
    warps = min(block_dim // 64, 8 if itemsize == 4 and block_group == 8 else 4)
    return Plan(splits, block_group, block_tokens, block_dim, stages, warps, merge_slice, spread_merge)


@lru_cache(maxsize=1024)
def portable_plan(card: Card, kv_rows: int, group: int, dim: int, tokens: int, itemsize: int) -> Plan:
    block_dim = max(16, next_power_of_2(dim))
    # Tiles of K and of q up to 16 KiB each fit the 64 KiB of the smallest cards.
    rows = 16 * _KIB // (block_dim * itemsize)
    block_group, block_tokens = min(next_power_of_2(group), rows, 64), _clamp(rows, 16, 64)
    splits = _splits(card, kv_rows * cdiv(group, block_group), 2, tokens, block_tokens)
    stages = 2 if rows >= 16 else 1
    return Plan(splits, block_group, block_tokens, block_dim, stages, 4, min(block_dim, 2048 // splits))
