"""Between Arrow and numpy by their buffers. pyarrow's own conversions import pandas, which is slow."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

# Batches pass from thread to thread, and Arrow's default pool then holds about 100 MB more.
POOL = pa.jemalloc_memory_pool() if "jemalloc" in pa.supported_memory_backends() else pa.default_memory_pool()


def release() -> None:
    """Give back to the system what Arrow's pools hold unused."""
    for pool in (POOL, pa.default_memory_pool()):
        pool.release_unused()


def buffer(size: int) -> pa.Buffer:
    return pa.allocate_buffer(size, POOL)


def allocate(count: int, dtype: type) -> np.ndarray:
    """Like `np.empty`, from Arrow's pool, which reuses pages where malloc would fault in new ones."""
    return np.frombuffer(buffer(count * np.dtype(dtype).itemsize), dtype)


def from_numpy(values: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    """Numbers or booleans as an Arrow array, null where `missing` is set."""
    flags = values.dtype == bool
    data = np.packbits(values, bitorder="little") if flags else np.ascontiguousarray(values)
    buffers = [_validity(missing), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_texts(texts: Sequence[str | None]) -> pa.Array:
    """Python strings as an Arrow array."""
    encoded = [(text or "").encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    missing = np.array([text is None for text in texts], bool)
    buffers = [_validity(missing), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def values_of(array: pa.Array, dtype: type, extra: int = 0) -> np.ndarray:
    """A view of the fixed-width values, arbitrary where null. With `extra=1`, of a string array's offsets."""
    if not len(array):
        return np.zeros(extra, dtype)
    start = array.offset * np.dtype(dtype).itemsize
    return np.frombuffer(array.buffers()[1], dtype, len(array) + extra, start)


def nulls_of(array: pa.Array) -> np.ndarray:
    """The mask of nulls."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count > 0)
    first, skip = divmod(array.offset, 8)
    bits = np.frombuffer(array.buffers()[0], np.uint8)[first:]
    return np.unpackbits(bits, count=skip + len(array), bitorder="little")[skip:] == 0


def text_of(array: pa.Array) -> tuple[int, int]:
    """The addresses of a string array's bytes and of its first offset."""
    _, offsets, data = array.buffers()
    return data.address if data else 0, offsets.address + 4 * array.offset if offsets else 0


def take(array: pa.Array, rows: np.ndarray) -> pa.Array:
    """The given rows of an array."""
    return array.take(from_numpy(rows))


def _validity(missing: np.ndarray | None) -> pa.Buffer | None:
    if missing is None or not missing.any():
        return None
    return pa.py_buffer(np.packbits(~missing, bitorder="little"))
