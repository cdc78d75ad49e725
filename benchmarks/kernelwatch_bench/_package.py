"""The package under test, as the suite sees it."""

import dis
import inspect
import sys
from functools import cached_property
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any


class Ops:
    """The package under test at one commit, imported on first use.

    Args:
        folder: The package's folder, which need not exist at an old commit.
        name: The name to import it under, if not the folder's. With relative imports inside the package, that lets
            two versions share a process.
    """

    def __init__(self, folder: Path, name: str | None = None) -> None:
        self._folder = folder
        self._name = name or folder.name

    def need(self, name: str, *arguments: str) -> Any:
        """Return what the package exports as `name`. The case is skipped if that, or a named argument, is missing."""
        if not hasattr(self._module, name):
            raise NotImplementedError(f"{self._folder.name} has no {name} at this commit")
        exported = getattr(self._module, name)
        if arguments:
            taken = inspect.signature(exported).parameters
            if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values()):
                for argument in arguments:
                    if argument not in taken:
                        raise NotImplementedError(f"{name} takes no argument {argument!r} at this commit")
        return exported

    @cached_property
    def _module(self) -> ModuleType:
        """Import by path, so that no other copy, such as an editable install of the working tree, can stand in."""
        source = self._folder / "__init__.py"
        if not source.is_file():
            raise NotImplementedError(f"there is no package {self._folder.name} at this commit")
        if loaded := sys.modules.get(self._name):
            if loaded.__file__ and source.samefile(loaded.__file__):
                return loaded
            raise ImportError(f"{self._name} was already imported from {loaded.__file__}: reach it through ops.need")
        spec = spec_from_file_location(self._name, source)
        assert spec
        assert spec.loader
        module = sys.modules[self._name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException as error:
            for name in [name for name in sys.modules if name.partition(".")[0] == self._name]:
                del sys.modules[name]
            if isinstance(error, NotImplementedError):
                raise ImportError(f"importing {self._name} raised {error!r}") from error
            raise
        return module


def is_unbuilt(error: BaseException) -> bool:
    """Tell "not built yet" from the NotImplementedError that PyTorch and Triton raise when a kernel misuses them."""
    if not isinstance(error, NotImplementedError):
        return False
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    assert last
    frame = last.tb_frame
    by_raise_statement = dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return by_raise_statement and frame.f_globals["__name__"].partition(".")[0] not in ("torch", "triton")
