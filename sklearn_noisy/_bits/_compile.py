"""The three kinds of compiled function on packed bits.

An `entry_point` is called from Python. A `subroutine` is called from kernels, and runs as plain
Python elsewhere. An `inlined` function is a subroutine that is always merged into its caller.
None of them may allocate, so they do without reference counting. Kernels pass all arguments of a
subroutine, by position.
"""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from numba import extending, types

from sklearn_noisy._jit import kernel
from sklearn_noisy._numba_private import OnePassCompiler, compile_for_linking

intrinsic: Any = extending.intrinsic  # Its signature hides that numba fills the first argument.


def _link_only(
    function: Callable[..., Any], forceinline: bool, in_python: Callable[..., Any] | None = None
) -> Any:
    """Let kernels call `function`. One that uses lanes may name its equivalent `in_python`."""
    called = in_python or function

    @cache
    def compile_for(arguments: tuple[types.Type, ...]) -> Any:
        return compile_for_linking(function, arguments, forceinline)

    def typer(*arguments: types.Type) -> types.Type:
        return compile_for(tuple(map(types.unliteral, arguments))).signature.return_type

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = compile_for(tuple(map(types.unliteral, signature.args)))
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, compiled.signature, values)

    typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    extending.type_callable(called)(lambda _: typer)
    extending.lower_builtin(called, types.VarArg(types.Any))(lower)
    return called


entry_point = kernel(_nrt=False, pipeline_class=OnePassCompiler)
subroutine = partial(_link_only, forceinline=False)
inlined = partial(_link_only, forceinline=True)
