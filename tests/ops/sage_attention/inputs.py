"""Inputs for sage attention's tests, and the exact attention that they are held to."""

import math

import torch

MODES = {
    "fp32": {},
    "fp16+fp32": {"pv_accum_dtype": "fp16+fp32"},
    "fp16": {"pv_accum_dtype": "fp16"},
    "fp8": {"pv_dtype": "fp8"},
}


def draw(device, queries=40, keys=100, *, batch=1, heads=1, kv_heads=1, dim=64, dtype=torch.float16):
    sizes = [(heads, queries), (kv_heads, keys), (kv_heads, keys)]
    return [torch.randn(batch, *size, dim).to(device, dtype) for size in sizes]


def exact(q, k, v, diagonal=None, sm_scale=None):
    """Return attention and its log-sum-exp in float64."""
    k, v = (tensor.double().repeat_interleave(q.shape[1] // k.shape[1], 1) for tensor in (k, v))
    scores = q.double() @ k.mT * (q.shape[3] ** -0.5 if sm_scale is None else sm_scale)
    if diagonal is not None:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(diagonal + 1), -math.inf)
    return scores.softmax(-1).nan_to_num() @ v, scores.logsumexp(-1)


def relative_l1(found, expected):
    return ((found - expected).abs().sum() / expected.abs().sum()).item()


def assert_accurate(found, expected, mode="fp32"):
    min_cosine, max_l1 = (0.998, 0.06) if mode == "fp8" else (0.9995, 0.025)
    assert found.shape == expected.shape
    assert torch.cosine_similarity(found.double().flatten(), expected.flatten(), dim=0) >= min_cosine
    assert relative_l1(found, expected) <= max_l1
    # Row by row too, since the whole would hide a bad one.
    assert ((found - expected).abs().sum(-1) <= 3 * max_l1 * expected.abs().sum(-1)).all()
