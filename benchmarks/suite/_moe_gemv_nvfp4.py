"""The NVFP4 format, written as plainly as it is defined, for the reference and the inputs."""

import torch

BLOCK = 16
MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


def scale_offsets(rows: int, blocks: int, device: torch.device) -> torch.Tensor:
    """Return `[rows, blocks]`: where each block's scale lies among the tiles of 128 rows by 4 blocks."""
    row, block = torch.arange(rows, device=device)[:, None], torch.arange(blocks, device=device)
    return (row // 128 * -(-blocks // 4) + block // 4) * 512 + row % 32 * 16 + row // 32 % 4 * 4 + block % 4


def swizzle(scales: torch.Tensor) -> torch.Tensor:
    """Lay out scale bytes `[..., rows, blocks]` in tiles, padded with NaN so that a kernel which uses it fails."""
    *stack, rows, blocks = scales.shape
    tiles = scales.new_full((*stack, -(-rows // 128) * -(-blocks // 4) * 512), 0x7F)
    tiles[..., scale_offsets(rows, blocks, scales.device)] = scales
    return tiles


def decode(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """Return the fp32 values of codes `[..., K/2]` under unswizzled scale bytes `[..., K/16]`."""
    values = torch.tensor([*MAGNITUDES, *(-magnitude for magnitude in MAGNITUDES)], device=packed.device)
    codes = torch.stack((packed & 15, packed >> 4), dim=-1).flatten(-2).int()
    factors = torch.arange(128, dtype=torch.uint8).view(torch.float8_e4m3fn).float().to(packed.device)
    return values[codes] * factors[scales.int()].repeat_interleave(BLOCK, dim=-1)


def encode(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the packed codes and the unswizzled scale bytes of `x`."""
    # On the CPU, because MPS has no fp8 and CUDA divides by a constant through its reciprocal.
    blocks = x.cpu().float().unflatten(-1, (-1, BLOCK))
    scales = (blocks.abs().amax(-1, keepdim=True) / 6).clamp(max=448).to(torch.float8_e4m3fn)
    scaled = blocks * (1 / scales.float())
    # The even codes come first, so that they win a tie.
    order = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7])
    distance = (scaled.abs().clamp(max=6).double()[..., None] - torch.tensor(MAGNITUDES)[order]).abs()
    codes = torch.where(scales.float() > 0, order[distance.argmin(-1)] + 8 * (scaled < 0), 0).flatten(-2)
    packed = (codes[..., 0::2] + 16 * codes[..., 1::2]).to(torch.uint8)
    return packed.to(x.device), scales.view(torch.uint8).squeeze(-1).to(x.device)
