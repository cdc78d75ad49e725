"""NVFP4 in portable Triton: the quantiser, its inverse, and the pieces of both that the GEMV shares.

Everything is done on the bits, because neither sm_80 nor the interpreter can be trusted with fp8.
"""

from typing import Any

import torch
import triton
import triton.language as tl

from .._integers import cdiv
from .._launch import launch
from .layout import TILE_ROWS


@triton.jit
def _round_to_code(magnitude: tl.tensor, MANTISSA_BITS: tl.constexpr, SMALLEST_EXPONENT: tl.constexpr) -> tl.tensor:
    """Return the code of the nearest number of a small float format, ties to even."""
    exponent = tl.maximum((magnitude.to(tl.int32, bitcast=True) >> 23) - 127, SMALLEST_EXPONENT)
    # The last bit of this power of two is worth one step of the format, so the addition does the rounding.
    big = (exponent + (150 - MANTISSA_BITS)) << 23
    steps = (magnitude + big.to(tl.float32, bitcast=True)).to(tl.int32, bitcast=True) - big
    return steps + ((exponent - SMALLEST_EXPONENT) << MANTISSA_BITS)


@triton.jit
def _from_fp16_bits(bits: tl.tensor) -> tl.tensor:
    return bits.to(tl.uint16).to(tl.float16, bitcast=True).to(tl.float32)


@triton.jit
def _decode_scale(code: tl.tensor) -> tl.tensor:
    return _from_fp16_bits(code << 7) * 256.0


@triton.jit
def decode(codes: tl.tensor, scale_codes: tl.tensor) -> tl.tensor:
    """Return fp32 `[rows, 16 * blocks]` from codes `[rows, blocks, 16]` and scale codes `[rows, blocks]`."""
    # In fp16's sign and low exponent bits, a code is its own value over 2^14, subnormal or not.
    values = _from_fp16_bits((codes & 8) << 12 | (codes & 7) << 9)
    values *= (_decode_scale(scale_codes) * 16384.0)[:, :, None]
    return values.reshape(codes.shape[0], codes.shape[1] * 16)


@triton.jit
def encode(x: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return the codes and scale codes of `[rows, 16 * blocks]`, shaped as `decode` takes them."""
    x = x.to(tl.float32).reshape(x.shape[0], x.shape[1] // 16, 16)
    magnitudes = tl.where(tl.abs(x) < 2688.0, tl.abs(x), 2688.0)
    scale_codes = _round_to_code(tl.div_rn(tl.max(magnitudes, 2), 6.0), 3, -6)
    inverse = tl.div_rn(1.0, _decode_scale(tl.maximum(scale_codes, 1)))
    codes = _round_to_code(tl.minimum(magnitudes * inverse[:, :, None], 6.0), 1, 0) + tl.where(x < 0, 8, 0)
    return tl.where(scale_codes[:, :, None] > 0, codes, 0), scale_codes


@triton.jit
def _scale_offsets(o_row: tl.tensor, o_block: tl.tensor, width: tl.tensor) -> tl.tensor:
    row = o_row // 128 * tl.cdiv(width, 64) * 512 + o_row % 32 * 16 + o_row // 32 % 4 * 4
    return row[:, None] + (o_block // 4 * 512 + o_block % 4)[None, :]


@triton.jit
def load_decoded(
    packed: tl.tensor,
    scales: tl.tensor,
    row_stride: tl.tensor,
    o_row: tl.tensor,
    m_row: tl.tensor,
    i_columns: tl.tensor,
    width: tl.tensor,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """Return, in fp32, the `i_columns`th run of `COLUMNS` elements of some rows. What lies outside is zero."""
    o_byte = i_columns * (COLUMNS // 2) + tl.arange(0, COLUMNS // 2)
    o_block = i_columns * (COLUMNS // 16) + tl.arange(0, COLUMNS // 16)
    m_byte = m_row[:, None] & (2 * o_byte < width)[None, :]
    m_block = m_row[:, None] & (16 * o_block < width)[None, :]
    pairs = tl.load(packed + o_row[:, None] * row_stride + o_byte[None, :], mask=m_byte, other=0).to(tl.int32)
    scale_codes = tl.load(scales + _scale_offsets(o_row, o_block, width), mask=m_block, other=0).to(tl.int32)
    return decode(tl.join(pairs, pairs >> 4).reshape(o_row.shape[0], COLUMNS // 16, 16), scale_codes)


@triton.jit
def _locate(down: tl.tensor, across: tl.tensor, ROWS: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return this program's matrix, rows and run of columns. The grid is flat because its other axes are short."""
    i_rows = tl.program_id(0) // across
    o_row = (i_rows % down).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    return (i_rows // down).to(tl.int64), o_row, tl.program_id(0) % across


@triton.jit
def _quantize_kernel(
    x: tl.tensor,
    packed: tl.tensor,
    scales: tl.tensor,
    rows: tl.tensor,
    down: tl.tensor,
    across: tl.tensor,
    x_matrix_stride: tl.tensor,
    x_row_stride: tl.tensor,
    packed_matrix_stride: tl.tensor,
    packed_row_stride: tl.tensor,
    scales_stride: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    i_matrix, o_row, i_columns = _locate(down, across, ROWS)
    o_column = i_columns * COLUMNS + tl.arange(0, COLUMNS)
    m_row = (o_row < rows)[:, None]
    x += i_matrix * x_matrix_stride + o_row[:, None] * x_row_stride
    codes, scale_codes = encode(tl.load(x + o_column[None, :], mask=m_row & (o_column < WIDTH)[None, :], other=0.0))

    low, high = codes.reshape(ROWS, COLUMNS // 2, 2).split()
    o_byte = i_columns * (COLUMNS // 2) + tl.arange(0, COLUMNS // 2)
    packed += i_matrix * packed_matrix_stride + o_row[:, None] * packed_row_stride
    tl.store(packed + o_byte[None, :], low | high << 4, mask=m_row & (o_byte < WIDTH // 2)[None, :])

    # The grid covers whole tiles, so their padding is written too, with zeros.
    o_block = i_columns * (COLUMNS // 16) + tl.arange(0, COLUMNS // 16)
    m_block = (o_block < (WIDTH + 63) // 64 * 4)[None, :]
    tl.store(scales + i_matrix * scales_stride + _scale_offsets(o_row, o_block, WIDTH), scale_codes, mask=m_block)


@triton.jit
def _dequantize_kernel(
    packed: tl.tensor,
    scales: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    down: tl.tensor,
    across: tl.tensor,
    packed_matrix_stride: tl.tensor,
    packed_row_stride: tl.tensor,
    scales_stride: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    i_matrix, o_row, i_columns = _locate(down, across, ROWS)
    m_row = o_row < rows
    packed += i_matrix * packed_matrix_stride
    scales += i_matrix * scales_stride
    values = load_decoded(packed, scales, packed_row_stride, o_row, m_row, i_columns, WIDTH, COLUMNS)
    o_column = i_columns * COLUMNS + tl.arange(0, COLUMNS)
    out += (i_matrix * rows + o_row[:, None]) * WIDTH
    tl.store(out + o_column[None, :], values, mask=m_row[:, None] & (o_column < WIDTH)[None, :])


_ROWS = 16
_COLUMNS = 256


def _launch_over(
    kernel: Any, tensors: tuple[torch.Tensor, ...], strides: tuple[int, ...], shape: torch.Size, covered_rows: int
) -> None:
    """Launch a program for each block of a stack of matrices, down to `covered_rows` of each."""
    matrices, rows, width = shape
    down, across = cdiv(covered_rows, _ROWS), cdiv(width, _COLUMNS)
    grid = matrices * down * across, 1, 1
    launch(kernel, grid, tensors, (rows, down, across, *strides), WIDTH=width, ROWS=_ROWS, COLUMNS=_COLUMNS)


def quantize(x: torch.Tensor, packed: torch.Tensor, scales: torch.Tensor) -> None:
    strides = (*x.stride()[:2], *packed.stride()[:2], scales.stride(0))
    _launch_over(_quantize_kernel, (x, packed, scales), strides, x.shape, cdiv(x.shape[1], TILE_ROWS) * TILE_ROWS)


def dequantize(packed: torch.Tensor, scales: torch.Tensor, out: torch.Tensor) -> None:
    strides = (*packed.stride()[:2], scales.stride(0))
    _launch_over(_dequantize_kernel, (packed, scales, out), strides, out.shape, out.shape[1])
