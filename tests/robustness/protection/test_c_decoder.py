"""The manual's decoders in C give the very same floats as Python."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.robustness import RepetitionPlan, noisy_channel

DOCS = Path(__file__).parents[3] / "docs"
COMPILER = shutil.which("gcc") or shutil.which("clang")
pytestmark = pytest.mark.skipif(COMPILER is None, reason="There is no C compiler.")

MAIN = """
#include <stdio.h>
int main(void) {
    static uint8_t row[%d], scratch[1 << 16];
    double values[%d];
    while (fread(row, sizeof row, 1, stdin)) {
        %s;
        fwrite(values, sizeof values, 1, stdout);
    }
    return scratch[0] > 1;
}
"""
KINDS = {"uneven": "TABLE", "int": "SIGNED", "uint": "UNSIGNED"}


def array(kind, values):
    return f"(const {kind}[]){{{', '.join(map(str, values))}}}"


def run(source, call, plan, data, folder):
    """Compile so that the compiler fuses every multiplication and addition that it may."""
    n_columns, program = len(plan.levels.widths), folder / "decoder"
    (folder / "decoder.c").write_text(source + MAIN % (plan.row_bytes, n_columns, call))
    flags = ["-std=c99", "-O2", "-march=native", "-ffp-contract=fast", "-Wall", "-Werror"]
    subprocess.run([COMPILER, *flags, folder / "decoder.c", "-o", program, "-lm"], check=True)
    output = subprocess.run([program], input=data, capture_output=True, check=True).stdout
    return np.frombuffer(output).reshape(-1, n_columns)


def even(kind, width, missing, rng):
    low, high = np.sort(rng.normal(size=2) * 100).tolist()
    return {"kind": kind, "width": width, "low": low, "high": high, "missing": missing}


def test_version_1(tmp_path):
    rng = np.random.default_rng(0)
    levels = Levels.from_records([even("even", width, False, rng) for width in (1, 3, 8, 13, 32)])
    plan = RepetitionPlan(levels, 1 + 2 * rng.integers(4, size=levels.n_bits))
    source = re.search(r"```c\n(.*?)```", (DOCS / "plan-format.md").read_text("utf-8"), re.S)[1]
    columns = [
        f"{{{c['low']!r}, {c['high']!r}, {len(c['copies'])}, {array('uint32_t', c['copies'])}}}"
        for c in json.loads(plan.to_json())["columns"]
    ]
    call = f"decode_row(row, {array('column', columns)}, {len(columns)}, values)"
    data = rng.bytes(500 * plan.row_bytes)
    assert_array_equal(run(source, call, plan, data, tmp_path), plan.decode(data))


def test_version_2(tmp_path):
    rng = np.random.default_rng(0)
    records = [even(k, w, m, rng) for k in ("even", "gray") for w in (2, 32) for m in (False, True)]
    records += [{"kind": "table", "width": 2, "values": [101, 205.5, 990], "null_is_nan": True}]
    records += [
        {"kind": f"{kind}{width}", "width": width, "missing": missing}
        for kind in ("int", "uint")
        for width, missing in ((8, True), (16, False), (64, False))
    ]
    records += [
        {"kind": kind, "width": int(kind[-2:])}
        for kind in ("float16", "bfloat16", "float32", "float64")
    ]
    levels = Levels.from_records(records)
    bits = np.split(rng.permutation(levels.n_bits), [11, 50, 120, 300])
    copies = np.where(rng.random(levels.n_bits) < 0.2, 5, 1)
    blocks = list(zip(bits, (1, 2, 5, 14), strict=False))
    row_bits = RepetitionPlan(levels, copies, blocks=blocks).row_bits
    plan = RepetitionPlan(levels, copies, blocks=blocks, stride=row_bits - 1)

    saved, columns = json.loads(plan.to_json()), []
    for c in saved["columns"]:
        values = c.get("values", [0])
        fields = [KINDS.get(c["kind"].rstrip("0123456789"), c["kind"].upper()), c["width"]]
        fields += [int(c.get("missing", 0)), c.get("low", 0), c.get("high", 0), len(values)]
        columns.append(f"{{{', '.join(map(str, fields))}, {array('double', values)}}}")
    blocks = [
        f"{{{b['strength']}, {b['field']}, {b['n_checks']}, {len(b['bits'])}, "
        f"{array('uint32_t', b['bits'])}}}"
        for b in saved["blocks"]
    ]
    fields = [row_bits, saved["stride"], len(copies), len(blocks), len(columns)]
    fields += [array("uint32_t", copies), array("block", blocks), array("column", columns)]
    call = f"decode_row(row, &(plan){{{', '.join(map(str, fields))}}}, scratch, values)"

    clean = RepetitionPlan(levels, copies**0)
    rows = clean.decode(rng.bytes(600 * clean.row_bytes))
    rows = rows[np.isfinite(rows[:, -4:].astype(float)).all(axis=1)]
    data = noisy_channel(plan.encode(rows), 0.05, random_state=0)  # Many blocks then fail.
    found = run((DOCS / "plan_decoder.c").read_text("utf-8"), call, plan, data, tmp_path)
    assert_array_equal(found, plan.decode(data).astype(float))
