"""The MoE GEMV for CPU and MPS tensors."""

import torch

from .problem import Problem
from .torch_nvfp4 import decode, dequantize, encode


@torch.no_grad()
def moe_gemv(problem: Problem) -> None:
    x, x_scales, weights, weight_scales, alpha, expert_idx, out, quantize = problem
    if x_scales is not None:
        x = dequantize(x, x_scales)
    x = decode(*encode(x)) if quantize else x.float()
    out.zero_()
    for expert in expert_idx.unique().tolist():
        if 0 <= expert < len(weights):
            tokens, routes = torch.where(expert_idx == expert)
            products = x[tokens] @ dequantize(weights[expert], weight_scales[expert]).T
            out[tokens, routes] = (products * alpha[expert]).to(out.dtype)
