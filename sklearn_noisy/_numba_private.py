"""Every use of numba's private classes, for a safe cache and for quicker compiling.

numba's own cache does not notice that a callee in another file has changed, and fails on a damaged
file or a full disk. The other overrides skip repeated work, and together halve the time for which
the search compiles. Tested on numba 0.61 and 0.68.
"""

import gc
import hashlib
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import caching, codegen, compiler, registry, serialize

CONFIG: Any = numba.config  # Its attributes are made at run time.


def use_package_cache(dispatcher: Any) -> None:
    """Cache a compiled function under a hash of the whole package, where that is possible."""
    with suppress(RuntimeError):  # No writable cache folder, as in a read-only container.
        dispatcher._cache = _KernelCache(dispatcher.py_func)


def pause_collection_to_compile(dispatcher: Any) -> None:
    """Stop the garbage collector's passes over scikit-learn, which take a tenth of a compile."""
    dispatcher.compile = partial(_without_collection, dispatcher.compile)


def compile_for_linking(
    function: Callable[..., Any], arguments: tuple[types.Type, ...], forceinline: bool
) -> Any:
    """Compile a function without reference counting, and only so far that callers can link it."""
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", forceinline
    contexts = registry.cpu_target.typing_context, registry.cpu_target.target_context
    library = _LinkOnlyLibrary(contexts[1].codegen(), function.__qualname__)
    return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library)


class _Library(codegen.JITCodeLibrary):
    """Code that is optimised as a whole, without numba's first pass over each function."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def add_ir_module(self, ir_module: Any) -> None:
        # Unpacking Python's arguments takes more code than most kernels, and runs once a call.
        for function in ir_module.functions if ir_module.name == "wrapper" else ():
            if not function.is_declaration:
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(ir_module)


class OnePassCompiler(compiler.Compiler):
    """numba's pipeline, on a `_Library`."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _LinkOnlyLibrary(_Library):
    """Code that is only ever linked into a caller.

    numba would optimise it and turn it into machine code, and then do both again in every caller
    up the chain. That took a quarter of the time of a first fit.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _without_collection(compile_: Callable[[Any], Any], signature: Any) -> Any:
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
        variant = hashlib.sha256(repr((key, CONFIG.BOUNDSCHECK)).encode()).hexdigest()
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


_PACKAGE_HASH = _hash_package()
