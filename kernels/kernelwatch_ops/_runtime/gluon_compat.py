"""What differs in Gluon from one Triton release to the next. Only the Hopper kernels import this."""

from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import async_copy, tma

# Triton 3.8 brought the new names of the copies, and 3.9 that of the view.
async_load = getattr(async_copy, "async_load", None) or async_copy.async_copy_global_to_shared
"""Start a `cp.async` from global to shared memory."""

tma_load = getattr(tma, "async_load", None) or tma.async_copy_global_to_shared
"""Start a TMA copy from global to shared memory."""

tma_store = getattr(tma, "async_store", None) or tma.async_copy_shared_to_global
"""Start a TMA copy from shared to global memory."""

_Shared = gl.shared_memory_descriptor
reinterpret = getattr(_Shared, "reinterpret", None) or _Shared._reinterpret
"""View shared memory with another type, shape and layout: `reinterpret(shared, dtype, shape, layout)`."""

meet = getattr(gl, "barrier", None) or gl.thread_barrier
"""Wait for the other threads of this partition."""
