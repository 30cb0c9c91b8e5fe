"""The one way in which this package compiles a kernel, caches it, and times the compiler."""

import gc
import hashlib
import pickle
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event, serialize

_CONFIG: Any = numba.config  # Its attributes are made at run time.


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile lazily with numba: no GIL, no zero-division checks, cached where possible.

    Use as ``@kernel`` or ``@kernel(inline="always")``.
    """
    if function is None:
        return partial(kernel, **options)
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(function, **options)
    if _CONFIG.DISABLE_JIT:
        return dispatcher
    dispatcher.compile = partial(_without_collection, dispatcher.compile)
    with suppress(RuntimeError):  # No writable cache folder, as in a read-only container.
        dispatcher._cache = _KernelCache(function)
    return dispatcher


def compile_seconds() -> float:
    """Return for how long this process has compiled or loaded kernels so far, in any thread."""
    return _COMPILE_TIMER.seconds()


def _without_collection(compile_: Callable[[Any], Any], signature: Any) -> Any:
    """Pause the garbage collector, whose passes over scikit-learn take a tenth of a compile."""
    if not gc.isenabled():
        return compile_(signature)
    gc.disable()
    try:
        return compile_(signature)
    finally:
        gc.enable()


def _hash_package() -> bytes:
    """Hash all sources, as a kernel's machine code holds callees and constants of other files."""
    digest = hashlib.sha256(numba.__version__.encode())
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.digest()


class _CacheFiles:
    """One file for each compiled signature: a checksum, then the machine code.

    The checksum also covers the package, so an outdated file is a miss, just as a damaged one is.
    """

    def __init__(self, folder: str, stem: str) -> None:
        self._folder, self._stem = Path(folder), stem

    def load(self, key: Any) -> Any:
        content = self._path(key).read_bytes()
        checksum, payload = content[: len(_PACKAGE_HASH)], content[len(_PACKAGE_HASH) :]
        return pickle.loads(payload) if checksum == self._checksum(payload) else None

    def save(self, key: Any, compiled: Any) -> None:
        payload = serialize.dumps(compiled)
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"  # No other process may see half a file.
        try:
            draft.write_bytes(self._checksum(payload) + payload)
            draft.replace(self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        variant = hashlib.sha256(repr((key, _CONFIG.BOUNDSCHECK)).encode()).hexdigest()
        return self._folder / f"{self._stem}.{variant[:16]}.nbc"

    @staticmethod
    def _checksum(payload: bytes) -> bytes:
        return hashlib.sha256(_PACKAGE_HASH + payload).digest()


class _KernelCache(caching.FunctionCache):
    """numba's cache on `_CacheFiles`. A file that cannot be read or written costs a compile."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(self.cache_path, self._impl.filename_base)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _CompileTimer(event.Listener):
    """Adds up the time during which any thread holds, or waits for, the compiler's lock."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_holders, self._since, self._total = 0, 0.0, 0.0

    def seconds(self, new_holders: int = 0) -> float:
        with self._lock:
            now = time.perf_counter()
            if self._n_holders > 0:
                self._total += now - self._since
            self._n_holders, self._since = max(0, self._n_holders + new_holders), now
            return self._total

    def on_start(self, event: Any) -> None:
        self.seconds(new_holders=1)

    def on_end(self, event: Any) -> None:
        self.seconds(new_holders=-1)


_PACKAGE_HASH = _hash_package()
_COMPILE_TIMER = _CompileTimer()
event.register("numba:compiler_lock", _COMPILE_TIMER)
