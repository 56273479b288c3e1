"""Numba decorators. A kernel is compiled on first use and cached on disk for later processes."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any, cast

from numba import njit


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a cached kernel that is callable from Python and releases the GIL.

    Numba invalidates its cache only when the function's own file changes, but a kernel inlines
    functions and constants from other files. Cache files are named after the function, so a hash
    of this package's source is appended to `function.__qualname__`.
    """
    function.__qualname__ += f"_{_hash_package_source()}"
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for inlining into kernels. It is not callable from Python.

    Reference counting is disabled for speed, so `function` must not allocate.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, njit(forceinline=True, error_model="numpy", **options)(function))


@cache
def _hash_package_source() -> str:
    source = b"".join(_read_source_files(resources.files("countcore")))
    return hashlib.sha256(source).hexdigest()[:8]


def _read_source_files(directory: Traversable) -> Iterator[bytes]:
    """Yield the content of every Python file under `directory`, recursively and in name order."""
    for entry in sorted(directory.iterdir(), key=lambda child: child.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _read_source_files(entry)
