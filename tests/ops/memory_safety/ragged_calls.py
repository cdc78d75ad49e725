"""Take each family through every kernel that it has, at sizes that fill no tile. `python ragged_calls.py FAMILY`."""

import sys
from itertools import accumulate, product

import torch

import kernelwatch_ops as ops

DEVICE = "cuda"


def draw(*shape, dtype=torch.float16):
    return torch.randn(shape, device=DEVICE).to(dtype)


def integers(values):
    return torch.tensor(values, dtype=torch.int32, device=DEVICE)


def norm_rope():
    for dim in 128, 192:
        yield ops.norm_rope(draw(3, 7, dim), draw(50, 64, dtype=torch.float32), integers([0, 49, 17]))


def paged_decode():
    lengths = integers([5001, 0, 1, 77, 10**6])
    for dim, page, width, cache_dtype, queries in [
        (128, 16, 7, torch.float16, 1),
        (128, 16, 4001, torch.float16, 4),
        (128, 16, 4001, torch.float8_e4m3fn, 3),
        (64, 1, 70001, torch.float8_e4m3fn, 1),
        (100, 16, 4001, torch.float16, 2),
    ]:
        k, v = (draw(41, page, 2, dim, dtype=cache_dtype) for _ in "kv")
        # Some pages lie outside the cache.
        table = torch.randint(-1, 43, (5, width), dtype=torch.int32, device=DEVICE)
        yield ops.paged_decode(draw(5, queries, 14, dim), k, v, table, lengths, sinks=draw(14, dtype=torch.float32))


def moe_gemv():
    def experts(rows, width):
        return *ops.quantize_nvfp4(0.05 * draw(3, rows, width)), torch.ones(3, device=DEVICE)

    for tokens, rows, width in (1, 200, 320), (61, 8200, 2112), (515, 8200, 2112), (131, 72, 48):
        # Some routes name no expert.
        routes = torch.randint(-1, 4, (tokens, 2), device=DEVICE)
        weights = experts(rows, width)
        yield ops.moe_gemv_w4a16(draw(tokens, width), *weights, routes)
        yield ops.moe_gemv_w4a4(draw(tokens, width, dtype=torch.bfloat16), *weights, routes)
    for tokens in 1, 1031:
        routes, shares = torch.randint(-1, 4, (tokens, 2), device=DEVICE), draw(tokens, 2, dtype=torch.float32)
        yield ops.moe_layer_w4a16(draw(tokens, 1088), *experts(2 * 2112, 1088), *experts(1088, 2112), routes, shares)


def sage_attention():
    shapes = (1301, 77), (67, 131), (1301, 645)
    for (queries, keys), dim, pv_dtype, causal in product(shapes, (64, 128), ("fp16", "fp8"), (False, True)):
        q, k, v = draw(2, 14, queries, dim), draw(2, 2, keys, dim), draw(2, 2, keys, dim)
        yield ops.sage_attention(q, k, v, is_causal=causal, causal_align="bottom_right", pv_dtype=pv_dtype)


def decoder_block():
    for side, channels_in, channels_out in (9, 24, 40), (15, 64, 64), (33, 64, 128), (33, 128, 256):
        coords = (draw(1, side, side, side) > 0).nonzero().int()
        neighbors = ops.neighbor_map(coords, (side,) * 3)
        leaves = draw(len(coords), channels_in), draw(channels_out, 3, 3, 3, channels_in) / 30, draw(channels_out)
        feats, weight, bias = (leaf.requires_grad_() for leaf in leaves)
        for algorithm in "implicit", "masked":
            out = ops.sparse_layer_norm(ops.submanifold_conv3d(feats, neighbors, weight, bias, algorithm=algorithm))
            yield from (out, *torch.autograd.grad(out, leaves, draw(*out.shape)))
    for lengths, dim in ((0, 1, 77), 40), ((1501, 0, 643, 1), 128), ((2101, 2403), 64):
        totals = integers([0, *accumulate(lengths)])
        leaves = [draw(sum(lengths), heads, dim).requires_grad_() for heads in (12, 6, 6)]
        out = ops.varlen_attention(*leaves, totals, totals, max(lengths), max(lengths))
        yield from (out, *torch.autograd.grad(out, leaves, draw(*out.shape)))


FAMILIES = {each.__name__: each for each in (norm_rope, paged_decode, moe_gemv, sage_attention, decoder_block)}

if __name__ == "__main__":
    torch.manual_seed(0)
    for result in FAMILIES[sys.argv[1]]():
        assert result.isfinite().all()
