"""Triton kernels for CUDA and ROCm tensors, each with a PyTorch path for CPU and MPS tensors."""

from ._norm_rope import norm_rope
from ._workspace import Workspace

__all__ = [
    "Workspace",
    "norm_rope",
]
