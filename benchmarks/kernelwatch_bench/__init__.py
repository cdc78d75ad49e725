"""Declare a kernel family once, and get its asv benchmarks and its correctness checks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._cases import Case, grid
from ._package import Ops

if TYPE_CHECKING:
    from ._baselines import compiled
    from ._family import Call, Family, Work
    from ._gate import Tolerance

__all__ = ["Call", "Case", "Family", "Ops", "Tolerance", "Work", "compiled", "grid"]

_NEED_TORCH = {
    "compiled": "_baselines",
    "Call": "_family",
    "Family": "_family",
    "Work": "_family",
    "Tolerance": "_gate",
}


def __getattr__(name: str) -> Any:
    # asv's own process imports this package for the plugin, and should not pay for torch.
    if name not in _NEED_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_NEED_TORCH[name]}", __name__), name)
