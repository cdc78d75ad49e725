"""Sizes of the NVFP4 format: a scale for each block of a row, swizzled into tiles of 128 rows by 4 blocks."""

BLOCK = 16
TILE_ROWS = 128
TILE_BLOCKS = 4


def scale_tiles(rows: int, width: int) -> tuple[int, int]:
    """Return how many tiles lie down and across a matrix."""
    return -(-rows // TILE_ROWS), -(-width // (TILE_BLOCKS * BLOCK))


def scale_bytes(rows: int, width: int) -> int:
    down, across = scale_tiles(rows, width)
    return down * across * TILE_ROWS * TILE_BLOCKS
