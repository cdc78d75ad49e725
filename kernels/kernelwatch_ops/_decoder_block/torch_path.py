"""The decoder block's operations for CPU and MPS tensors. Each takes what its Triton twin takes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import torch
from torch.nn import functional

# Bounds the gathered matrix, so that it stays in the processor's cache.
_GATHERED_ELEMENTS = 2**20


def inside(coords: torch.Tensor, grid: Sequence[int]) -> torch.Tensor:
    return (coords >= 0).all(-1) & (coords[..., 1:] < coords.new_tensor(grid)).all(-1)


def find_neighbors(
    coords: torch.Tensor, grid: Sequence[int], kernel_size: Sequence[int], dilation: Sequence[int], table: torch.Tensor
) -> None:
    voxels = len(coords)
    reaches = [range(-(k // 2) * d, k // 2 * d + 1, d) for k, d in zip(kernel_size, dilation, strict=True)]
    points = coords.long()
    wanted = points + points.new_tensor([(0, *move) for move in product(*reaches)])[:, None]
    middle = len(wanted) // 2

    # One axis at a time, a key is the place of the coordinates so far among the voxels', so it cannot overflow.
    found = inside(wanted, grid) & inside(points, grid)
    place = torch.zeros_like(wanted[..., 0])
    for axis in range(4):
        key = (place << 32) + wanted[..., axis]
        keys, order = key[middle].sort(stable=True)
        place = torch.searchsorted(keys, key).clamp_(max=voxels - 1)
        found &= keys[place] == key
    table[:, :voxels] = order[place].where(found, -1)
    table[:, voxels:] = -1
    table[middle, :voxels] = torch.arange(voxels, device=coords.device)


def _gathered(feats: torch.Tensor, table: torch.Tensor) -> Iterator[tuple[slice, torch.Tensor]]:
    """Yield runs of voxels, with their neighbours' features side by side in fp32."""
    voxels, channels = feats.shape
    # An absent neighbour's -1 picks the row of zeros at the end.
    padded = functional.pad(feats.float(), (0, 0, 0, 1))
    step = max(64, _GATHERED_ELEMENTS // (len(table) * channels))
    for start in range(0, voxels, step):
        run = slice(start, min(start + step, voxels))
        rows = table[:, run].T.flatten() % (voxels + 1)
        yield run, padded.index_select(0, rows).view(-1, len(table) * channels)


def convolve(
    feats: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    table: torch.Tensor,
    transposed: bool,
    out: torch.Tensor,
) -> None:
    weight = weight.flatten(1, 3).float()
    matrix = (weight.flip(1).transpose(0, 2) if transposed else weight).flatten(1)
    with torch.autocast(feats.device.type, enabled=False):
        for run, gathered in _gathered(feats, table):
            out[run] = functional.linear(gathered, matrix, None if bias is None else bias.float())


def parameter_gradients(feats: torch.Tensor, d_out: torch.Tensor, table: torch.Tensor, flat: torch.Tensor) -> None:
    total = feats.new_zeros(d_out.shape[1], len(table) * feats.shape[1], dtype=torch.float32)
    for run, gathered in _gathered(feats, table):
        total.addmm_(d_out[run].float().T, gathered)
    flat.copy_(torch.cat((total.flatten(), d_out.sum(0, dtype=torch.float32))))


def _sequences(
    q: torch.Tensor, k: torch.Tensor, cu_seqlens_q: torch.Tensor, cu_seqlens_k: torch.Tensor
) -> list[tuple[slice, slice]]:
    """Return the query rows and key rows of each sequence that has both."""
    spans = zip(
        pairwise(cu_seqlens_q.clamp(0, len(q)).tolist()), pairwise(cu_seqlens_k.clamp(0, len(k)).tolist()), strict=True
    )
    return [(slice(*queries), slice(*keys)) for queries, keys in spans if queries[0] < queries[1] and keys[0] < keys[1]]


def _by_head(tensor: torch.Tensor, kv_heads: int) -> torch.Tensor:
    """View `[tokens, heads, D]` as `[kv_heads, group, tokens, D]`."""
    return torch.unflatten(tensor, 1, (kv_heads, -1)).permute(1, 2, 0, 3)


def attend(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    cu_seqlens_q: torch.Tensor,
    cu_seqlens_k: torch.Tensor,
    scale: float,
    out: torch.Tensor,
) -> None:
    out.zero_()
    with torch.autocast(q.device.type, enabled=False):
        for queries, keys in _sequences(q, k, cu_seqlens_q, cu_seqlens_k):
            query, key, value = (tensor.float().transpose(0, 1)[None] for tensor in (q[queries], k[keys], v[keys]))
            attended = functional.scaled_dot_product_attention(query, key, value, scale=scale, enable_gqa=True)
            out[queries] = attended[0].transpose(0, 1)


def attention_gradients(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    d_out: torch.Tensor,
    cu_seqlens_q: torch.Tensor,
    cu_seqlens_k: torch.Tensor,
    scale: float,
    gradients: Sequence[torch.Tensor],
) -> None:
    kv_heads = k.shape[1]
    d_q, d_k, d_v = (_by_head(gradient.zero_(), kv_heads) for gradient in gradients)
    with torch.autocast(q.device.type, enabled=False):
        for queries, keys in _sequences(q, k, cu_seqlens_q, cu_seqlens_k):
            query, d_result, key, value = (
                _by_head(tensor.float(), kv_heads) for tensor in (q[queries], d_out[queries], k[keys], v[keys])
            )
            weights = (query @ key.mT * scale).softmax(-1)
            d_weights = d_result @ value.mT
            d_scores = weights * (d_weights - (weights * d_weights).sum(-1, keepdim=True)) * scale
            d_q[:, :, queries] = d_scores @ key
            d_k[:, :, keys] = (d_scores.mT @ query).sum(1, keepdim=True)
            d_v[:, :, keys] = (weights.mT @ d_result).sum(1, keepdim=True)
