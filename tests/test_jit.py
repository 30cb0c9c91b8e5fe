"""The kernel cache, tried on a small package that holds a copy of `_jit`."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numba
import pytest
from numba.core.compiler_lock import global_compiler_lock

from sklearn_noisy import _jit, _numba_private

CALLEE = "from toy._jit import kernel\n@kernel\ndef inner():\n    return {}\n"
CALLER = (
    "from toy._jit import kernel\nfrom toy.callee import inner\n"
    "@kernel\ndef outer():\n    return inner()\n"
)
PROGRAM = "from toy.caller import outer; print(outer(), len(outer.stats.cache_hits))"
FULL_DISK = (
    "import pathlib\n"
    "def fail(*_): raise OSError(28, 'No space left on device')\n"
    "pathlib.Path.write_bytes = fail\n"
)


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="Nothing is compiled.")
def test_the_cache_is_used_only_while_it_is_right(tmp_path):
    toy = tmp_path / "toy"
    toy.mkdir()
    for module in _jit, _numba_private:
        source = Path(module.__file__)
        (toy / source.name).write_text(source.read_text().replace("sklearn_noisy", "toy"))
    (toy / "caller.py").write_text(CALLER)
    (toy / "callee.py").write_text(CALLEE.format(1))

    def value_and_hits(prelude=""):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", prelude + PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert value_and_hits() == "1 0"
    assert value_and_hits() == "1 1"
    (toy / "callee.py").write_text(CALLEE.format(2))
    assert value_and_hits(FULL_DISK) == "2 0"
    assert value_and_hits() == "2 0"
    inner, outer = sorted((tmp_path / "cache").rglob("*.*"))
    inner.write_bytes(b"")
    outer.write_bytes(outer.read_bytes()[:-100] + bytes(100))
    assert value_and_hits() == "2 0"
    assert value_and_hits() == "2 1"


def test_compiling_counts_in_every_thread_while_it_lasts():
    started, finish = threading.Event(), threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            started.set()
            finish.wait()

    before, thread = _jit.compile_seconds(), threading.Thread(target=compile_slowly)
    thread.start()
    started.wait()
    time.sleep(0.02)
    during = _jit.compile_seconds()
    finish.set()
    thread.join()
    assert during >= before + 0.015
    assert _jit.compile_seconds() == _jit.compile_seconds()
