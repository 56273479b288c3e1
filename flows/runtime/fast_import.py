"""Faster imports of large libraries, by keeping their objects from the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def freeze_gc() -> Iterator[None]:
    """Disable garbage collection in the context, and exempt all objects from it on exit.

    Use it around imports: their objects live until the process exits, so scanning them is wasted.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
