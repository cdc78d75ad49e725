"""A GEMV over routed experts in NVFP4, and the quantiser for that format."""

from .gemv import moe_gemv_w4a4, moe_gemv_w4a16
from .nvfp4 import dequantize_nvfp4, quantize_nvfp4

__all__ = ["dequantize_nvfp4", "moe_gemv_w4a4", "moe_gemv_w4a16", "quantize_nvfp4"]
