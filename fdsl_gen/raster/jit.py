"""The one way that this project compiles a function."""

import functools
import importlib
import operator
import os
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

_creating = threading.Lock()


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile with Numba on first use: cached on disk, without the GIL, and without fast-math."""
    return cast(F, _Kernel(function))


def inner[F: Callable[..., Any]](function: F) -> F:
    """A kernel for hot loops: it allocates nothing, so it skips reference counts and is inlined into its callers."""
    return cast(F, _Kernel(function, _nrt=False, forceinline=True))


class Deferred:
    """A kernel for other kernels to call, whose module imports Numba and so is loaded only when they compile."""

    def __init__(self, name: str) -> None:
        self._module, self._name = name.split(".")

    @property
    def _numba_type_(self) -> Any:
        return getattr(importlib.import_module(f"{__package__}.{self._module}"), self._name)._numba_type_

    __call__: Callable[..., Any]  # only compiled code calls it


class _Kernel:
    """Stands in for a Numba dispatcher, so that importing a family doesn't import Numba."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._options = {"nogil": True, "error_model": "numpy", "_nrt": True, "no_cfunc_wrapper": True} | options

    __call__ = property(operator.attrgetter("_dispatcher"))  # a call goes straight there, with no Python frame

    @property
    def _numba_type_(self) -> Any:
        """What Numba asks for when one kernel calls another."""
        return self._dispatcher._numba_type_

    @functools.cached_property
    def _dispatcher(self) -> Any:
        with _creating:
            import numba

            # Numba's cache notices edits to a kernel's own file, but not to the helpers compiled into it.
            self._function.__qualname__ = f"{self._function.__name__}_{_stamp(Path(__file__).parent)}"
            try:
                return numba.njit(self._function, cache=True, **self._options)
            except RuntimeError:  # no folder can hold the cache
                return numba.njit(self._function, **self._options)


@functools.cache
def _stamp(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return f"{zlib.crc32(sources + os.environ.get('NUMBA_BOUNDSCHECK', '').encode()):08x}"
