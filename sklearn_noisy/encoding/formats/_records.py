"""The storage of a column as a dictionary that JSON can hold. Saved plans depend on this form."""

import math
import sys
from typing import Any

import numpy as np

from sklearn_noisy.encoding.formats._codecs import (
    EVEN_KINDS,
    INTEGER_KINDS,
    MAX_WIDTH,
    NATIVE_WIDTHS,
    TABLE_KINDS,
    as_table,
    native_range,
    table_range,
)

Record = dict[str, Any]


def write_record(levels: Any, column: int) -> Record:
    """The record of one column of a `Levels`."""
    kind = str(levels.kinds[column])
    record = {"kind": kind, "width": int(levels.widths[column])}
    if kind in TABLE_KINDS:
        values = levels.tables[column]
        cells = [value if value == value else None for value in values.tolist()]
        return record | {"values": cells, "null_is_nan": all(each is not None for each in values)}
    if kind in EVEN_KINDS:
        record |= {"low": float(levels.low[column]), "high": float(levels.high[column])}
    if kind in EVEN_KINDS + INTEGER_KINDS:
        record["missing"] = bool(levels.missing[column])
    return record


def read_records(records: Any, threshold: float | None) -> dict[str, Any]:
    """The fields of the `Levels` that these records describe."""
    if not isinstance(records, list) or not records:
        raise ValueError("there is no list of columns")
    ends, tables = np.empty((2, len(records))), {}
    for place, record in enumerate(records):
        if not _is_valid(record) or (threshold is not None and not _is_one_bit(record)):
            raise ValueError(f"column {place} is not valid")
        if record["kind"] in TABLE_KINDS:
            blank = math.nan if record["null_is_nan"] else None
            tables[place] = as_table([blank if v is None else v for v in record["values"]])
            ends[:, place] = table_range(tables[place])
        elif record["kind"] in EVEN_KINDS:
            ends[:, place] = record["low"], record["high"]
        else:
            ends[:, place] = native_range(record["kind"], record.get("missing", False))
    return {
        "low": ends[0],
        "high": ends[1],
        "widths": np.array([record["width"] for record in records]),
        "kinds": np.array([record["kind"] for record in records]),
        "missing": np.array([record.get("missing", False) for record in records]),
        "tables": tables,
    }


def _is_valid(record: Any) -> bool:
    """Whether a record has exactly the fields of its kind, with values that can be decoded."""
    if not isinstance(record, dict):
        return False
    kind, width, fields = record.get("kind"), record.get("width"), record.keys() - {"kind", "width"}
    if type(kind) is not str or type(width) is not int:
        return False
    if not all(type(record[flag]) is bool for flag in fields & {"missing", "null_is_nan"}):
        return False
    if kind in NATIVE_WIDTHS:
        expected = {"missing"} if kind in INTEGER_KINDS else set()
        return width == NATIVE_WIDTHS[kind] and fields == expected
    if kind in EVEN_KINDS:
        return (
            fields == {"low", "high", "missing"}
            and 1 + record["missing"] <= width <= MAX_WIDTH
            and _is_finite_number(record["low"])
            and _is_finite_number(record["high"])
            and 0 <= float(record["high"]) - float(record["low"]) < math.inf
        )
    return (
        kind in TABLE_KINDS
        and fields == {"values", "null_is_nan"}
        and isinstance(values := record["values"], list)
        and 1 <= width <= MAX_WIDTH
        and 1 <= len(values) <= 2**width
        and all(isinstance(each, str | bool | None) or _is_finite_number(each) for each in values)
    )


def _is_one_bit(record: Record) -> bool:
    return record["kind"] == "even" and record["width"] == 1


def _is_finite_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max
