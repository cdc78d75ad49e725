"""Which kernels a call takes, and with which settings."""

from collections.abc import Sequence
from functools import cache

import torch

from .._runtime.device import HAS_TRITON, Card, card_of, launching_on, runs_triton, traced_card_of
from .._runtime.fast_path import hopper_path
from .._runtime.integers import cdiv, next_power_of_2
from .._runtime.replay import do_not_replay
from .._runtime.tracing import traceable
from . import torch_path
from .problem import (
    HOPPER_CHANNELS,
    HOPPER_MOST_TAPS,
    HOPPER_MOST_TOKENS,
    HOPPER_WIDE_HEIGHT,
    MOST_MASKED_TAPS,
    AttentionTiling,
    BackwardTiling,
    Convolution,
    ConvTiling,
    NormTiling,
    Problem,
    WeightTiling,
    padded,
)

if HAS_TRITON:
    from . import portable

_HOPPER = hopper_path("the decoder block")
# Below this, sorted tiles still list most taps, and skipping the rest does not repay the sort.
_FEWEST_MASKED_VOXELS = 12288
# For each multiprocessor.
_LOOKUP_THREADS = 4096
# In the average sequence, by head size.
_FEWEST_HOPPER_TOKENS = {64: 2048, 128: 512}
# Nanoseconds that a step of the wide convolution takes, by the width of its tile.
_WIDE_STEP = {256: 620, 128: 370}
# 16 for each thread of four warps.
_NORM_TILE_ELEMENTS = 2048


@traceable("table")
def find_neighbors(
    coords: torch.Tensor, grid: Sequence[int], kernel_size: Sequence[int], dilation: Sequence[int], table: torch.Tensor
) -> None:
    if not runs_triton(coords):
        return torch_path.find_neighbors(coords, grid, kernel_size, dilation, table)
    card = card_of(coords.device)
    threads = _LOOKUP_THREADS * card.multiprocessors
    with launching_on(coords.device):
        return portable.find_neighbors(coords, grid, kernel_size, dilation, table, threads, card.capability > 0)


@traceable("sorted_table", "taps", "counts", "rows")
def sort_into_tiles(
    table: torch.Tensor,
    voxels: int,
    kernel_size: Sequence[int],
    sorted_table: torch.Tensor,
    taps: torch.Tensor,
    counts: torch.Tensor,
    rows: torch.Tensor,
) -> None:
    # Where tiles must take turns, the longest lists go first: the short ones then fill the gaps at the end.
    longest_first = len(counts) > card_of(table.device).multiprocessors
    with launching_on(table.device):
        portable.sort_into_tiles(table, voxels, kernel_size, (sorted_table, taps, counts, rows), longest_first)


def masked_height(algorithm: str, table: torch.Tensor, voxels: int, weight: object) -> int:
    """Return the rows in a tile of the masked convolution, or 0 to visit every tap. The weight is not checked yet."""
    if algorithm == "implicit" or (algorithm == "auto" and voxels < _FEWEST_MASKED_VOXELS):
        return 0
    taps = table.shape[0]
    if algorithm == "masked" and taps > MOST_MASKED_TAPS:
        raise ValueError(f"algorithm 'masked' takes up to {MOST_MASKED_TAPS} taps, not {taps}: use 'implicit'")
    if taps > MOST_MASKED_TAPS or not voxels or not runs_triton(table):
        return 0
    channels_out = weight.shape[0] if isinstance(weight, torch.Tensor) and weight.ndim else 0
    card = traced_card_of(table.device)
    # Short tiles skip more taps and spread a small scene over the card. Tall ones read the weight less often.
    wide = card.capability == 90 and channels_out % min(_WIDE_STEP) == 0
    return _one_round_height(card, voxels, channels_out) or (HOPPER_WIDE_HEIGHT if wide or voxels >= 16384 else 64)


def _one_round_height(card: Card, voxels: int, channels_out: int) -> int:
    """Return the shortest tile of 64 channels that leaves at most one for each multiprocessor, or 0 if none does."""
    tiles = card.multiprocessors // max(cdiv(channels_out, HOPPER_CHANNELS), 1)
    return 32 if voxels <= 32 * tiles else 64 if voxels <= 64 * tiles else 0


@traceable("out")
def convolve(
    feats: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    table: torch.Tensor,
    tiles: list[torch.Tensor],
    transposed: bool,
    out: torch.Tensor,
) -> None:
    if not runs_triton(feats):
        torch_path.convolve(feats, weight, bias, table, transposed, out)
    elif feats.shape[0]:
        with launching_on(feats.device):
            _launch_conv(Convolution(feats, weight, bias, table, tiles, transposed, out))


@traceable("flat")
def conv_parameter_gradients(feats: torch.Tensor, d_out: torch.Tensor, table: torch.Tensor, flat: torch.Tensor) -> None:
    """Write the weight's gradient, and after it the bias's."""
    if not feats.shape[0]:
        flat.zero_()
    elif runs_triton(feats):
        tiling = _weight_tiling(card_of(feats.device), feats.shape[1], d_out.shape[1], feats.itemsize)
        with launching_on(feats.device):
            portable.parameter_gradients(feats, d_out, table, flat, tiling, _dot_precision(feats))
    else:
        torch_path.parameter_gradients(feats, d_out, table, flat)


def _launch_conv(problem: Convolution) -> None:
    feats, weight, _, table, tiles, transposed, out = problem
    voxels, channels_in = feats.shape
    channels_out, card = out.shape[1], card_of(feats.device)
    height = tiles[0].shape[2] if tiles else 0
    if card.capability == 90 and _HOPPER.usable and _suits_hopper_conv(feats, weight, channels_out):
        shortest = _one_round_height(card, voxels, channels_out) if table.shape[0] <= HOPPER_MOST_TAPS else 0
        widths = [width for width in _WIDE_STEP if channels_out % width == 0]
        with _HOPPER.attempt():
            from . import hopper

            if 0 < shortest <= (height or shortest) <= 64:
                return hopper.convolve(problem, height or shortest)
            if widths and not transposed and height in (0, HOPPER_WIDE_HEIGHT):
                width = min(widths, key=lambda width: _wide_time(card, voxels, channels_out, width))
                return hopper.convolve_wide(problem, width, card.multiprocessors)
    height = height or (64 if voxels < 16384 else 128)
    # Narrow tiles spread a small scene over more multiprocessors.
    few_tiles = cdiv(voxels, height) * cdiv(channels_out, 32) <= card.multiprocessors
    tiling = _conv_tiling(card, height, few_tiles, channels_in, channels_out, feats.itemsize)
    return portable.convolve(problem, tiling, _dot_precision(feats))


def _suits_hopper_conv(feats: torch.Tensor, weight: torch.Tensor, channels_out: int) -> bool:
    if feats.itemsize != 2 or (feats.shape[1] | channels_out) % HOPPER_CHANNELS or weight.numel() >= 2**31:
        return False
    # The copies are 16 bytes wide, and Triton must be able to prove them aligned.
    return (feats.data_ptr() | weight.data_ptr() | feats.stride(0)) % 16 == 0


def _wide_time(card: Card, voxels: int, channels_out: int, width: int) -> int:
    """Wide tiles use a multiprocessor better, and narrow ones leave fewer idle in the last round."""
    return cdiv(cdiv(voxels, HOPPER_WIDE_HEIGHT) * (channels_out // width), card.multiprocessors) * _WIDE_STEP[width]


@cache
def _conv_tiling(
    card: Card, rows: int, few_tiles: bool, channels_in: int, channels_out: int, itemsize: int
) -> ConvTiling:
    out = min(padded(channels_out), 32 if few_tiles else 256 // itemsize)
    inner = min(padded(channels_in), 64 if itemsize == 2 else 16)
    if not card.capability or itemsize == 4:
        return ConvTiling(rows, out, inner, 4, 2)
    buffers = min(4 if few_tiles else 3, (card.shared_memory - 8192) // ((rows + out) * inner * itemsize))
    # The pipeline spends half its stages on the neighbours' rows, which the features' addresses wait for.
    return ConvTiling(rows, out, inner, 4, 2 * buffers - 1)


@cache
def _weight_tiling(card: Card, channels_in: int, channels_out: int, itemsize: int) -> WeightTiling:
    """Pipelines are deep where shared memory allows, and a small weight leaves room for more voxels at a step."""
    out, inner = (min(padded(channels), 256 // itemsize) for channels in (channels_out, channels_in))
    if card.shared_memory < 200 * 1024 or itemsize == 4:
        return WeightTiling(64 if itemsize == 2 else 32, out, inner, 4, 2, 2 * card.multiprocessors)
    if out * inner <= 64 * 64:
        return WeightTiling(128, out, inner, 4, 5, card.multiprocessors)
    return WeightTiling(64, out, inner, 4, 5, 2 * card.multiprocessors)


@traceable("out")
def layer_norm(
    feats: torch.Tensor, weight: torch.Tensor | None, bias: torch.Tensor | None, eps: float, out: torch.Tensor
) -> None:
    with launching_on(feats.device):
        portable.normalize(feats, weight, bias, eps, out, _norm_tiling(feats.shape[1]))


@traceable("d_feats", "d_affine")
def layer_norm_gradients(
    feats: torch.Tensor,
    weight: torch.Tensor | None,
    d_out: torch.Tensor,
    eps: float,
    d_feats: torch.Tensor,
    d_affine: torch.Tensor,
) -> None:
    tiling = _norm_tiling(feats.shape[1])
    # Each program leaves partial sums to add up, so there are only enough to fill the card.
    programs = min(cdiv(feats.shape[0], tiling.rows), 4 * card_of(feats.device).multiprocessors)
    with launching_on(feats.device):
        portable.layer_norm_gradients(feats, weight, d_out, eps, d_feats, d_affine, tiling, programs)


def _norm_tiling(channels: int) -> NormTiling:
    width = next_power_of_2(channels)
    return NormTiling(max(1, _NORM_TILE_ELEMENTS // width), width, 4 if width <= _NORM_TILE_ELEMENTS else 16)


@traceable("out", "log_totals")
def varlen_attend(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    cu_seqlens_q: torch.Tensor,
    cu_seqlens_k: torch.Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    out: torch.Tensor,
    log_totals: torch.Tensor | None,
) -> None:
    problem = Problem(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, scale)
    if not problem.has_work:
        out.zero_()
    elif runs_triton(q):
        with launching_on(q.device):
            _launch_attention(problem, out, log_totals)
    else:
        torch_path.attend(problem, out)


@traceable("gradients")
def varlen_attention_gradients(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    out: torch.Tensor,
    log_totals: torch.Tensor,
    d_out: torch.Tensor,
    cu_seqlens_q: torch.Tensor,
    cu_seqlens_k: torch.Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    gradients: list[torch.Tensor],
) -> None:
    problem = Problem(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, scale)
    if not problem.has_work:
        for gradient in gradients:
            gradient.zero_()
    elif runs_triton(q):
        with launching_on(q.device):
            _launch_attention_gradients(problem, log_totals, portable.row_dots_of(out, d_out), d_out, gradients)
    else:
        torch_path.attention_gradients(problem, d_out, gradients)


def _launch_attention(problem: Problem, out: torch.Tensor, log_totals: torch.Tensor | None) -> None:
    if _suits_hopper_attention(problem, problem.k, problem.v) and _repays_hopper_attention(problem, [problem.q]):
        with _HOPPER.attempt():
            from . import hopper

            return hopper.attend(problem, out, log_totals)
    return portable.attend(problem, out, log_totals, _attention_tiling(problem), _dot_precision(problem.q))


def _launch_attention_gradients(
    problem: Problem, log_totals: torch.Tensor, row_dots: torch.Tensor, d_out: torch.Tensor, written: list[torch.Tensor]
) -> None:
    q, k, v = problem[:3]
    if _suits_hopper_attention(problem, q, k, v, d_out) and _repays_hopper_attention(problem, [q, k]):
        with _HOPPER.attempt():
            from . import hopper

            return hopper.attention_gradients(problem, log_totals, row_dots, d_out, written)
    tiling = _backward_tiling(card_of(q.device), padded(q.shape[2]), q.itemsize)
    return portable.attention_gradients(problem, log_totals, row_dots, d_out, written, tiling, _dot_precision(q))


def _suits_hopper_attention(problem: Problem, *by_tma: torch.Tensor) -> bool:
    q = problem.q
    on_hopper = card_of(q.device).capability == 90 and _HOPPER.usable
    if not on_hopper or q.itemsize != 2 or q.shape[2] not in _FEWEST_HOPPER_TOKENS:
        return False
    # The kernels scale each row's maximum, which takes a factor that is positive in fp32.
    if problem.scale < 1e-30 or max(q.shape[0], problem.k.shape[0]) >= HOPPER_MOST_TOKENS:
        return False
    # TMA needs rows on 16-byte boundaries.
    return all(x.data_ptr() % 16 == 0 and step % 8 == 0 and 0 < step < 2**34 for x in by_tma for step in x.stride()[:2])


def _repays_hopper_attention(problem: Problem, owned: Sequence[torch.Tensor]) -> bool:
    """A program takes a whole multiprocessor, for 128 rows of an `owned` tensor, and is slow to start.

    So it needs long sequences, enough of them to fill the card, and few programs past a sequence's end.
    """
    q, k, _, cu_seqlens_q, _, max_seqlen_q, max_seqlen_k, _ = problem
    sequences, fewest = cu_seqlens_q.shape[0] - 1, _FEWEST_HOPPER_TOKENS[q.shape[2]]
    for tokens, longest in (q.shape[0], max_seqlen_q), (k.shape[0], max_seqlen_k):
        if tokens < sequences * max(fewest, min(longest, tokens) // 4):
            return False
    return all(x.shape[0] * x.shape[1] >= 96 * card_of(q.device).multiprocessors for x in owned)


def _attention_tiling(problem: Problem) -> AttentionTiling:
    q_tokens, heads, dim = problem.q.shape
    card, width = card_of(problem.q.device), padded(dim)
    # fp32 products, and cards with little shared memory, have room for small tiles only.
    if problem.q.itemsize == 4:
        return AttentionTiling(32, 32 if width <= 128 else 16, 4, 1)
    if card.shared_memory < 160 * 1024:
        return AttentionTiling(64, 64 if width <= 64 else 32, 4, 2 if width <= 128 else 1)
    if width > 128:
        return AttentionTiling(64, 32, 4, 2)
    sequences = problem.cu_seqlens_q.shape[0] - 1
    programs_of_64 = cdiv(max(1, min(problem.max_seqlen_q, q_tokens)), 64) * heads * sequences
    # Tall tiles read the keys half as often, which pays for long keys if the card stays full.
    if problem.max_seqlen_k > 1024 and programs_of_64 >= 4 * card.multiprocessors:
        return AttentionTiling(128, 64, 8, 3)
    # Within 128 registers, four programs fit on a multiprocessor.
    return AttentionTiling(64, 64, 4, 3, registers=128 if width <= 64 and card.capability == 90 else None)


def _backward_tiling(card: Card, width: int, itemsize: int) -> BackwardTiling:
    """A program holds two gradients in registers, so its tiles shrink as the heads and the elements widen."""
    if itemsize == 4:
        return BackwardTiling(32 if width <= 64 else 16, 16, 4, 1)
    if width > 128:
        return BackwardTiling(32, 32 if card.shared_memory >= 160 * 1024 else 16, 8, 1)
    return BackwardTiling(64, 64 if width <= 64 else 32, 4, 3 if card.shared_memory >= 160 * 1024 else 2)


def _dot_precision(tensor: torch.Tensor) -> str:
    """Multiply fp32 in full, unless the user has allowed TF32 for PyTorch's own products."""
    if tensor.dtype != torch.float32:
        return "ieee"
    do_not_replay()
    allowed = torch.backends.cuda.matmul.fp32_precision == "tf32"
    return "tf32" if allowed and card_of(tensor.device).capability >= 80 else "ieee"
