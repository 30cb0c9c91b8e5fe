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
from numba.core import codegen, compiler, registry

from sklearn_noisy._jit import kernel

intrinsic: Any = extending.intrinsic  # Its signature hides that numba fills the first argument.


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


class _Compiler(compiler.Compiler):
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


def _link_only(
    function: Callable[..., Any], forceinline: bool, in_python: Callable[..., Any] | None = None
) -> Any:
    """Let kernels call `function`. One that uses lanes may name its equivalent `in_python`."""
    called = in_python or function

    @cache
    def compile_for(arguments: tuple[types.Type, ...]) -> Any:
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", forceinline
        contexts = registry.cpu_target.typing_context, registry.cpu_target.target_context
        library = _LinkOnlyLibrary(contexts[1].codegen(), function.__qualname__)
        return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library)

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


entry_point = kernel(_nrt=False, pipeline_class=_Compiler)
subroutine = partial(_link_only, forceinline=False)
inlined = partial(_link_only, forceinline=True)
