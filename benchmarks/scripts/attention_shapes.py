"""Time sage attention and the drop-in beside PyTorch's attention, at models' shapes and along the drop-in's edge.

python benchmarks/scripts/attention_shapes.py

It prints the device's µs a call, and fails if a result's relative error is more than the suite allows.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import torch
from torch.nn.functional import scaled_dot_product_attention

import kernelwatch_ops as ops
from kernelwatch_bench import Case
from kernelwatch_bench._measure.timer import GraphTimer, alternate, capturable_stream
from suite.sage_attention import tolerance

# B, Lq, Lk, Hq, Hkv, D, causal
SHAPES = {
    "SDXL": (2, 4096, 4096, 10, 10, 64, False),
    "SD3-medium": (2, 4250, 4250, 24, 24, 64, False),
    "CogVideoX-2B": (1, 17776, 17776, 30, 30, 64, False),
    "Flux": (1, 4608, 4608, 24, 24, 128, False),
    "Flux, 512 px": (1, 1536, 1536, 24, 24, 128, False),
    "Wan 1.3B": (1, 32760, 32760, 12, 12, 128, False),
    "Wan 1.3B, cross-attention": (1, 32760, 512, 12, 12, 128, False),
    "Llama-3-8B, 4k": (1, 4096, 4096, 32, 8, 128, True),
    "Llama-3-8B, 8 of 2k": (8, 2048, 2048, 32, 8, 128, True),
    "Llama-3-8B, 8k": (1, 8192, 8192, 32, 8, 128, True),
    "Llama-3.2-1B, 4k": (1, 4096, 4096, 32, 8, 64, True),
    "Whisper-large": (4, 1500, 1500, 20, 20, 64, False),
    "ViT-L, 384 px": (16, 577, 577, 16, 16, 64, False),
    **{
        f"{heads} heads of {dim}{', causal' * causal}": (1, tokens, tokens, heads, heads, dim, causal)
        for heads in (17, 72, 200)
        for dim in (64, 128)
        for tokens, causal in ((2048, False), (4096, True))
    },
}
MOST_ERROR = {
    label: tolerance(Case(pv=pv, causal=False)).max_relative_l1 or 0
    for label, pv in {"drop-in": "fp32", "sage": "fp32", "sage, FP8": "fp8"}.items()
}


def calls_at(shape: tuple[int, int, int, int, int, int, bool]) -> dict[str, Callable[[], torch.Tensor]]:
    batch, queries, keys, heads, kv_heads, dim, causal = shape
    q, k, v = (
        torch.randn(batch, tokens, count, dim, dtype=torch.bfloat16, device="cuda").transpose(1, 2)
        for tokens, count in ((queries, heads), (keys, kv_heads), (keys, kv_heads))
    )
    shared = heads != kv_heads
    return {
        "PyTorch": partial(scaled_dot_product_attention, q, k, v, is_causal=causal, enable_gqa=shared),
        "drop-in": partial(ops.scaled_dot_product_attention, q, k, v, is_causal=causal, enable_gqa=shared),
        "sage": lambda: ops.sage_attention(q, k, v, is_causal=causal),
        "sage, FP8": lambda: ops.sage_attention(q, k, v, is_causal=causal, pv_dtype="fp8"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this needs a GPU")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for name, shape in SHAPES.items():
        with capturable_stream(torch.device("cuda")):
            calls = calls_at(shape)
            exact = calls["PyTorch"]().float()
            errors = {label: float((calls[label]() - exact).abs().mean() / exact.abs().mean()) for label in MOST_ERROR}
            if not all(errors[label] <= most for label, most in MOST_ERROR.items()):
                raise SystemExit(f"{name}: the relative errors are {errors}")
            samples = alternate({label: GraphTimer(call, [()]) for label, call in calls.items()})
        figures = [f"{label} {statistics.median(seconds) * 1e6:8.1f}" for label, seconds in samples.items()]
        print(f"{name:26}", *figures, "" if errors["drop-in"] else "(handed to PyTorch)", sep="  ")


if __name__ == "__main__":
    main()
