import json

import numpy as np
import pandas as pd
import pytest

from sklearn_noisy.encoding.formats import FixedPointEncoder, Levels, NativeEncoder

TABLE = pd.DataFrame(
    {
        "size": np.append(np.geomspace(1, 2, 39), np.nan),
        "count": np.arange(40, dtype=np.int16),
        "wild": np.append(np.linspace(0, 1, 39), 1e30),
        "code": np.resize([101.0, 205, 990], 40),
        "town": np.resize(["a", '"b"', "é"], 40),
        "note": pd.Series(np.resize(["x", None], 40), dtype=object),
        "mark": pd.Series(np.resize(np.array(["x", np.nan], object), 40), dtype=object),
    }
)


@pytest.mark.parametrize("encoder", [FixedPointEncoder(gray=True), NativeEncoder()], ids=str)
def test_every_code_keeps_its_value_through_json(encoder):
    levels = encoder.fit(TABLE).levels_
    text = json.dumps(levels.to_records(), allow_nan=False)
    read = Levels.from_records(json.loads(text))
    bits = np.random.default_rng(0).integers(2, size=(500, levels.n_bits), dtype=np.uint8)
    assert str(read.from_bits(bits).tolist()) == str(levels.from_bits(bits).tolist())
    assert json.dumps(read.to_records()) == text


@pytest.mark.parametrize(
    "record",
    [
        [],
        {"kind": ["even"], "width": 1},
        {"kind": "int8", "width": 9, "missing": False},
        {"kind": "float16", "width": 16, "missing": False},
        {"kind": "even", "width": 33, "low": 0, "high": 1, "missing": False},
        {"kind": "even", "width": 1, "low": 0, "high": 1, "missing": True},
        {"kind": "gray", "width": 2, "low": 1, "high": 0, "missing": False},
        {"kind": "even", "width": 2, "low": 0, "high": 1, "missing": 0},
        {"kind": "table", "width": 1, "values": [1, 2, 3], "null_is_nan": True},
        {"kind": "table", "width": 1, "values": [[1]], "null_is_nan": True},
    ],
    ids=str,
)
def test_a_damaged_record_is_refused(record):
    with pytest.raises(ValueError, match="column 0 is not valid"):
        Levels.from_records([record])
