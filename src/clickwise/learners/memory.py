"""Large arrays, and how much room the machine has for them."""

import contextlib
import math
import mmap
from pathlib import Path
from typing import Any

import numpy as np

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_memory() -> tuple[int, int]:
    """The bytes that this process may have in all, and those that it can still get."""
    import psutil

    memory = psutil.virtual_memory()
    most = memory.total
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            most = min(most, int(Path(path).read_text()))
    return most, min(memory.available, most - psutil.Process().memory_info().rss)


def zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Like `np.zeros`, but a large array goes back to the system when freed. malloc would keep each outgrown one."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < 1 << 20:
        return np.zeros(shape, dtype)
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with contextlib.suppress(AttributeError, OSError):  # only Linux has huge pages to ask for
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype).reshape(shape)


def widened(array: np.ndarray, length: int) -> np.ndarray:
    """`array` with zero rows added. They take no memory until they are written."""
    if len(array) >= length:
        return array
    wider = zeros((length, *array.shape[1:]), array.dtype)
    wider[: len(array)] = array
    return wider
