"""How a coordinate's two numbers are stored: in 64, 32 or 16 bits each.

Narrow numbers are rounded at random, up or down in proportion, so that they are right on average. Rounding
to the nearest would drop every small step once a sum is large, and a model would drift off its true rate.
"""

from typing import Any, NamedTuple

import numpy as np

from clickwise.jit import inline, method, reinterpret
from clickwise.learners.rules import unit

U = np.uint64
MOST = 1e37  # n stops here, short of single precision's infinity
ONE = 8192.0  # 1.0 in q2.13


@inline
def _rounded(value: float, noise: np.uint64, dropped: int) -> float:
    """`value` without its last `dropped` bits, which carry upwards with the chance that they stand for."""
    low = (U(1) << U(dropped)) - U(1)
    return reinterpret((reinterpret(value, np.uint64) + (noise & low)) & ~low, np.float64)


@inline
def q2_13(value: float, noise: np.uint64) -> float:
    """floor(8192 value + R), R uniform on [0, 1), clipped to 16 bits (McMahan et al. 2013, section 4.2)."""
    uniform = np.int64(noise & U(0xFFFFFF)) * 2.0**-24
    return min(max(np.floor(value * ONE + uniform), -32768.0), 32767.0)


class Double(NamedTuple):
    bits: int = 64

    def unpack(self, rule: Any, a: float, n: float) -> tuple[Any, Any]:
        return a, n

    def pack(self, rule: Any, a: float, n: float, noise: np.uint64) -> tuple[Any, Any]:
        return a, n


class Single(NamedTuple):
    bits: int = 32

    def unpack(self, rule: Any, a: float, n: float) -> tuple[Any, Any]:
        return a, n

    def pack(self, rule: Any, a: float, n: float, noise: np.uint64) -> tuple[Any, Any]:
        return np.float32(_rounded(a, noise, 29)), np.float32(_rounded(min(n, MOST), noise >> U(32), 29))


class Half(NamedTuple):
    """q2.13 for `a`, scaled to the size of a weight; the top half of a float32 for `n`."""

    bits: int = 16

    def unpack(self, rule: Any, a: float, n: float) -> tuple[Any, Any]:
        wide = np.float64(reinterpret(np.int32(np.int32(n) << 16), np.float32))
        return a * (unit(rule, wide) / ONE), wide

    def pack(self, rule: Any, a: float, n: float, noise: np.uint64) -> tuple[Any, Any]:
        noise = noise + reinterpret(
            a, np.uint64
        )  # or all of a row's weights would round the same way at once
        narrow = reinterpret(np.float32(_rounded(min(n, MOST), noise >> U(19), 45)), np.int32) >> 16
        return np.int16(q2_13(a / unit(rule, n), noise)), np.int16(narrow)


PRECISIONS: dict[int, tuple[Any, type]] = {
    64: (Double(), np.float64),
    32: (Single(), np.float32),
    16: (Half(), np.int16),
}


@method
def unpack(self: Any, rule: Any, a: float, n: float) -> tuple[Any, Any]:
    return self.unpack(rule, a, n)


@method
def pack(self: Any, rule: Any, a: float, n: float, noise: np.uint64) -> tuple[Any, Any]:
    return self.pack(rule, a, n, noise)
