"""The NVFP4 quantiser and its inverse, for CPU and MPS tensors."""

from functools import cache

import torch
from torch.nn.functional import embedding, pad

from .layout import BLOCK, TILE_BLOCKS, TILE_ROWS, scale_bytes, scale_tiles

_LARGEST_VALUE = 6.0
_LARGEST_SCALE = 448.0


@cache
def _tables(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Return what each byte means: as a pair of values, and as a scale. MPS has no fp8 to convert from."""
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float32, device="cpu")
    values = torch.cat((magnitudes, -magnitudes))
    scales = torch.arange(256, dtype=torch.uint8, device="cpu").view(torch.float8_e4m3fn).float()
    return torch.cartesian_prod(values, values).flip(1).to(device), scales.to(device)


def _round_to_code(magnitudes: torch.Tensor, mantissa_bits: int, smallest_exponent: int) -> torch.Tensor:
    """Return the code of the nearest number of a small float format, ties to even."""
    exponent = ((magnitudes.view(torch.int32) >> 23) - 127).clamp_(min=smallest_exponent)
    steps_per_unit = ((127 + mantissa_bits - exponent) << 23).view(torch.float32)
    return (magnitudes * steps_per_unit).round_().int() + ((exponent - smallest_exponent) << mantissa_bits)


def encode(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the packed values and the unswizzled scales."""
    blocks = x.float().unflatten(-1, (-1, BLOCK))
    largest = _LARGEST_VALUE * _LARGEST_SCALE
    magnitudes = blocks.abs().nan_to_num_(largest).clamp_(max=largest)
    scale_codes = _round_to_code(magnitudes.amax(-1, keepdim=True) / _LARGEST_VALUE, 3, -6)
    inverse = torch.where(scale_codes > 0, _tables(x.device)[1][scale_codes].reciprocal(), 0.0)
    codes = _round_to_code((magnitudes * inverse).clamp_(max=_LARGEST_VALUE), 1, 0)
    codes = codes.add_((blocks < 0) & (scale_codes > 0), alpha=8).flatten(-2)
    return (codes[..., 0::2] + 16 * codes[..., 1::2]).to(torch.uint8), scale_codes.squeeze(-1).to(torch.uint8)


def decode(packed: torch.Tensor, scale_codes: torch.Tensor) -> torch.Tensor:
    pairs, scales = _tables(packed.device)
    blocks = embedding(packed.int(), pairs).view(*scale_codes.shape, BLOCK)
    return blocks.mul_(scales[scale_codes.int()][..., None]).flatten(-2)


@torch.no_grad()
def quantize(x: torch.Tensor, packed: torch.Tensor, scales: torch.Tensor) -> None:
    *stack, rows, width = x.shape
    down, across = scale_tiles(rows, width)
    codes, scale_codes = encode(x)
    packed.copy_(codes)
    padded = pad(scale_codes, (0, across * TILE_BLOCKS - width // BLOCK, 0, down * TILE_ROWS - rows))
    tiles = padded.reshape(*stack, down, 4, 32, across, TILE_BLOCKS).transpose(-4, -2)
    scales[..., : scale_bytes(rows, width)] = tiles.flatten(-5)


def dequantize(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    *stack, rows, row_bytes = packed.shape
    width = 2 * row_bytes
    down, across = scale_tiles(rows, width)
    tiles = scales[..., : scale_bytes(rows, width)].unflatten(-1, (down, across, 32, 4, TILE_BLOCKS))
    padded = tiles.transpose(-4, -2).reshape(*stack, down * TILE_ROWS, across * TILE_BLOCKS)
    return decode(packed, padded[..., :rows, : width // BLOCK])
