"""The only place that calls numba's compiler: its flags, its disk cache and its low-level operations."""

import functools
import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.runtime import rtsys
from numba.extending import intrinsic, overload, register_jitable

from clickwise.errors import notice

Kernel = Callable[..., Any]

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from clickwise([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_FLAGS = {"fastmath": False, "error_model": "numpy"}


def kernel(function: Kernel) -> Kernel:
    """Compile `function` on its first call, to run without the GIL, and keep the code on disk."""
    return _compile(function)


def lean_kernel(function: Kernel) -> Kernel:
    """A kernel that neither allocates nor returns arrays, and so is spared their reference counting."""
    return _compile(function, _nrt=False)


def brief_kernel(function: Kernel) -> Kernel:
    """A kernel that is over in microseconds, and so keeps the GIL: winning it back could take longer."""
    return _compile(function, nogil=False)


def inline(function: Kernel) -> Kernel:
    """A part of kernels, merged into each caller. Called from Python it is plain Python."""
    return register_jitable(forceinline=True, **_FLAGS)(function)


def subroutine(function: Kernel) -> Kernel:
    """Like `inline`, but left as a call: for the rare path of a hot loop."""
    return register_jitable(**_FLAGS)(function)


def method(bridge: Kernel) -> Kernel:
    """Let kernels call `bridge(value, ...)` for the method of that name on any NamedTuple.

    The tuple's type picks the code at compile time. A type is a stable cache key; a function is not.
    """

    @functools.wraps(bridge)
    def choose(self: Any, *args: Any) -> Kernel:
        return getattr(self.instance_class, bridge.__name__)

    overload(bridge, jit_options={"forceinline": True, **_FLAGS}, strict=False)(choose)
    return bridge


def direct(function: Kernel, *example: Any) -> Kernel:
    """A kernel for arguments of just these types, without numba's check of them, which takes microseconds."""
    return function.compile(tuple(map(numba.typeof, example)))  # type: ignore[attr-defined]


def _compile(function: Kernel, **flags: Any) -> Kernel:
    compiled = numba.njit(**{"nogil": True, **_FLAGS, **flags})(function)
    root = _cache_root()
    if numba.config.DISABLE_JIT or root is None or not function.__module__.startswith("clickwise."):
        return compiled
    folder = root / _digest(Path(function.__code__.co_filename))
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        compiled.enable_caching()
    finally:
        numba.config.CACHE_DIR = previous
    cache = compiled._cache
    save = cache.save_overload

    def load_or_announce(signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler and scipy: 0.3 s and 75 MB that stored code does not need.
        rtsys.initialize(context)
        if (found := cache._load_overload(signature, context)) is None:
            _announce()
        return found

    def save_alone(*args: Any) -> None:
        # numba rewrites its index without a lock, so processes that start cold together would race.
        from filelock import FileLock

        with FileLock(root / "lock"):
            save(*args)

    cache.load_overload, cache.save_overload = load_or_announce, save_alone
    return compiled


@functools.cache
def _announce() -> None:
    notice("Compiling for this machine. It takes some seconds, and is kept for later runs.")


@functools.cache
def _cache_root() -> Path | None:
    """A writable folder that only this user can change, because numba's cache files are code."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    shared = Path(tempfile.gettempdir()) / f"clickwise-{user}"
    for folder in (Path(os.environ.get("CLICKWISE_CACHE") or Path(home) / "clickwise"), shared):
        try:
            if folder.is_absolute() or "CLICKWISE_CACHE" in os.environ:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
                status = folder.stat()
                if os.name == "nt" or (status.st_uid == user and not status.st_mode & 0o022):
                    return folder.resolve()
        except OSError:
            continue
    notice("No private, writable cache folder, so every run compiles. Point CLICKWISE_CACHE at one.")
    return None


@functools.cache
def _source(path: Path) -> tuple[bytes, list[Path]]:
    """A module's text, and the modules of this package that it imports at its top."""
    text = path.read_bytes()
    imported = []
    for module, names in _IMPORT.findall(text):
        base = _PACKAGE.joinpath(*module.decode().split("."))
        imported += [base.with_suffix(".py"), *(base / f"{n}.py" for n in re.findall(r"\w+", names.decode()))]
    return text, [file for file in imported if file.is_file()]


@functools.cache
def _digest(path: Path) -> str:
    """Name a module's cache after all that it imports: numba sees edits to the kernel's own file only."""
    digest = hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    files = [path]
    for file in files:
        text, imported = _source(file)
        digest.update(text)
        files += [other for other in dict.fromkeys(imported) if other not in files]
    return f"{path.stem}-{digest.hexdigest()[:16]}"


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache, or a byte at a raw address. Out of range it does no harm."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        byte, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        if isinstance(array, types.Array):
            data = context.make_array(array)(context, builder, args[0]).data
        else:
            data = builder.inttoptr(args[0], byte)
        address = builder.bitcast(builder.gep(data, [args[1]]), byte)
        kind = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(fetch, [address, int32(0), int32(3), int32(1)])

    return types.void(array, types.int64), generate


@intrinsic
def reinterpret(_: Any, value: Any, kind: Any) -> Any:
    """The bits of `value` as another type of the same size, such as `np.uint64` for a float."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return kind.dtype(value, kind), generate


@intrinsic
def peek(_: Any, address: Any, kind: Any) -> Any:
    """Read a value of numpy type `kind` at a raw, perhaps unaligned address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(args[0], pointer), align=1)

    return kind.dtype(types.int64, kind), generate


@intrinsic
def nth(_: Any, address: Any, index: Any, kind: Any) -> Any:
    """`peek` into an array of `kind` at a raw address. Unlike sums of addresses, it lets a loop use vectors."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.gep(builder.inttoptr(args[0], pointer), [args[1]]), align=1)

    return kind.dtype(types.int64, types.int64, kind), generate


@intrinsic(prefer_literal=True)
def stack(_: Any, length: Any, kind: Any) -> Any:
    """A pointer to room for a constant number of values, gone when the kernel returns. Needs no allocator."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(kind.dtype), size=length.literal_value)

    return types.CPointer(kind.dtype)(length, kind), generate


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    """Where the data of an array or a bytes object starts. The caller keeps it alive."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return types.int64(array), generate
