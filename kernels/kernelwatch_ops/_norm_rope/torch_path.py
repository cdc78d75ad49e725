"""norm-rope for CPU and MPS tensors."""

import torch


@torch.no_grad()
def norm_rope(q: torch.Tensor, freqs_cis: torch.Tensor, positions: torch.Tensor, eps: float, out: torch.Tensor) -> None:
    table_rows, rotated = freqs_cis.shape
    wide = q.float()
    mean_square = torch.linalg.vector_norm(wide, dim=-1, keepdim=True).square_().div_(q.shape[-1])
    out.copy_(wide * mean_square.add_(eps).rsqrt_())

    inside = positions.clamp(0, table_rows - 1)
    turns = torch.where((inside == positions)[:, None], freqs_cis[inside], 0.0).contiguous()
    tail = out[..., -rotated:]
    pairs = tail.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    pairs.view(torch.complex64).mul_(turns.view(torch.complex64)[:, None])
    tail.copy_(pairs)
