"""Imports run one way, and no package reaches into another."""

import ast
import graphlib
import subprocess
import sys
from functools import cache
from pathlib import Path

import sklearn_noisy

PACKAGE = Path(sklearn_noisy.__file__).parent
MAY_IMPORT = {  # Besides the private modules at the top, which serve all.
    "learners": {"encoding", "search"},
    "interactions": {"encoding", "search", "learners"},
    "checksums": {"encoding", "search", "learners"},
    "robustness": {"encoding", "loss"},
    "metrics": {"encoding", "loss", "robustness"},
    "plotting": {"encoding", "search", "loss", "learners", "interactions", "robustness", "metrics"},
    "__init__": {"encoding", "search", "learners", "interactions", "checksums", "robustness"},
}


@cache
def imports():
    """The dotted names that each module imports, in functions too."""
    found = {}
    for file in PACKAGE.rglob("*.py"):
        names = found[file.relative_to(PACKAGE).with_suffix("").parts] = set()
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                names.update(tuple(alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import."
                names.update((*node.module.split("."), alias.name) for alias in node.names)
    return found


def test_packages_import_only_those_below():
    wrong = [
        (module, name)
        for module, names in imports().items()
        for name in names
        if name[0] == "sklearn_noisy"
        and not name[1].startswith("_")
        and name[1] not in {module[0], *MAY_IMPORT.get(module[0], ())}
    ]
    assert not wrong


def test_a_private_name_is_imported_only_within_the_package_that_holds_it():
    wrong = [
        (module, name)
        for module, names in imports().items()
        for name in names
        for depth, part in enumerate(name[1:])
        if name[0] == "sklearn_noisy" and part[0] == "_" and name[1 : 1 + depth] != module[:depth]
    ]
    assert not wrong


def test_modules_form_no_cycle():
    def source(name):
        candidates = name[1:], name[1:-1], (*name[1:], "__init__"), (*name[1:-1], "__init__")
        return next(module for module in candidates if module in imports())

    graph = {
        module: {source(name) for name in names if name[0] == "sklearn_noisy"}
        for module, names in imports().items()
    }
    assert len([*graphlib.TopologicalSorter(graph).static_order()]) == len(graph)


def test_scikit_learn_is_kept_in_its_place():
    for module, names in imports().items():
        used = {name for name in names if name[0] == "sklearn" or "_sklearn_private" in name}
        if module[0] in ("search", "loss", "_jit", "_bits"):
            assert not used, module
        elif module[0] != "_sklearn_private":
            private = [n for n in used if n[0] == "sklearn" and any(p[0] == "_" for p in n)]
            assert set(private) <= {("sklearn", "utils", "_safe_indexing")}, module  # It is public.


def test_the_storage_half_is_imported_on_first_use():
    program = (
        "import sys, sklearn_noisy as noisy; assert 'sklearn_noisy.robustness' not in sys.modules; "
        "noisy.metrics.expected_noise_loss, noisy.RepetitionPlan"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert set(sklearn_noisy.__all__) <= set(dir(sklearn_noisy))
    assert not hasattr(sklearn_noisy, "missing")
